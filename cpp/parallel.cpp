#include "parallel.h"

#ifdef _OPENMP
#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>
#include <time.h>
#endif

namespace varilens {

#ifdef _OPENMP
namespace {

double seconds(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return double(time.tv_sec) + 1e-9 * double(time.tv_nsec);
}

// A parallel region ends only when every thread has been scheduled. On a busy machine that takes
// milliseconds, which the others spend spinning, though the work may have taken microseconds.
// So keep account of the time that sharing saves, and use half the threads for a while whenever
// it has lost time instead. Tasks stay the same, so results do not depend on this.
class Pace {
 public:
  int allowed(int threads) {
    if (halvings_ && seconds(CLOCK_MONOTONIC) > until_) {
      --halvings_;
      until_ += pause_;
    }
    return std::max(threads >> halvings_, 1);
  }

  void record(double saved) {
    balance_ = std::min(balance_ + saved, kMostCredit);
    if (balance_ > -kMostDebt) return;
    pause_ = std::min(-kPauseFactor * balance_, kLongestPause);
    until_ = seconds(CLOCK_MONOTONIC) + pause_;
    ++halvings_;
    balance_ = 0;
  }

 private:
  // In seconds. Credit rides out a rare stall on an idle machine.
  static constexpr double kMostCredit = 0.02, kMostDebt = 0.001, kLongestPause = 1;
  static constexpr double kPauseFactor = 24;  // so that trying again costs a few percent

  double balance_ = 0, pause_ = 0, until_ = 0;
  int halvings_ = 0;
};

bool workers_lost = false;  // in a forked child that cannot start threads again

}  // namespace

void share_tasks(int threads, Index tasks, const std::function<void(Index)>& body) {
  thread_local Pace pace;
  Index first = 0;
  int allowed = 1;
  while (first < tasks && (workers_lost || (allowed = pace.allowed(threads)) == 1)) body(first++);
  if (first == tasks) return;

  std::atomic<Index> next = first;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto take_tasks = [&] {
    Index taken = 0;
    for (Index task; !failed && (task = next++) < tasks; ++taken) {
      try {
        body(task);
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
      }
    }
    return taken;
  };
  double alone = 0;  // what the caller would have needed for all the tasks
  const double start = seconds(CLOCK_MONOTONIC);
#pragma omp parallel num_threads(allowed)
  if (omp_get_thread_num() == 0) {
    const double before = seconds(CLOCK_THREAD_CPUTIME_ID);
    const double share = double(std::max<Index>(take_tasks(), 1)) / double(tasks - first);
    alone = (seconds(CLOCK_THREAD_CPUTIME_ID) - before) / share;
  } else {
    take_tasks();
  }
  pace.record(alone - (seconds(CLOCK_MONOTONIC) - start));
  if (failure) std::rethrow_exception(failure);
}

bool prepare_threads() {
#ifndef __clang__
  // A forked child would wait forever for its parent's GNU OpenMP workers, so stop them first.
  // The function is looked up, because PyTorch may have loaded a runtime too old to have it.
  Dl_info runtime;
  dladdr(reinterpret_cast<void*>(&omp_get_num_procs), &runtime);
  static const auto stop_workers = reinterpret_cast<int (*)(omp_pause_resource_t)>(
      dlsym(dlopen(runtime.dli_fname, RTLD_LAZY | RTLD_NOLOAD), "omp_pause_resource_all"));
  if (stop_workers) {
    pthread_atfork([] { stop_workers(omp_pause_soft); }, nullptr, nullptr);
  } else {
    pthread_atfork(nullptr, nullptr, [] { workers_lost = true; });
  }
#endif
  return true;
}

int processors() { return omp_get_num_procs(); }

#else

void share_tasks(int, Index tasks, const std::function<void(Index)>& body) {
  for (Index task = 0; task < tasks; ++task) body(task);
}

bool prepare_threads() { return false; }
int processors() { return 1; }

#endif

}  // namespace varilens
