#include "parallel.h"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#endif

namespace varilens {

bool prepare_threads() {
#ifdef _OPENMP
#ifndef __clang__
  // With GNU OpenMP a forked child waits for ever on its parent's threads, so end them first.
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
  return true;
#else
  return false;
#endif
}

}  // namespace varilens
