// Preloaded, this adds up the time that GNU OpenMP spends inside parallel regions.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <omp.h>

typedef void Parallel(void (*)(void*), void*, unsigned, unsigned);

static double total;

double parallel_seconds(void) { return total; }

void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  static Parallel* real;
  if (!real) real = (Parallel*)dlsym(RTLD_NEXT, "GOMP_parallel");
  const double start = omp_get_wtime();
  real(body, data, threads, flags);
  total += omp_get_wtime() - start;
}
