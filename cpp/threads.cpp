#include "threads.h"

#include <pthread.h>

#ifdef _OPENMP
#include <dlfcn.h>
#include <omp.h>
#else
#include <algorithm>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>
#endif

namespace varilens {

#ifdef _OPENMP
namespace {

bool workers_lost = false;  // in a forked child that cannot start threads again

}  // namespace

void with_helpers(int helpers, const std::function<void()>& own,
                  const std::function<void()>& help) {
  if (workers_lost) return own();
#pragma omp parallel num_threads(helpers + 1)
  omp_get_thread_num() == 0 ? own() : help();
}

void prepare_threads() {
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
}

int processors() { return omp_get_num_procs(); }

#else
// This serves macOS, where a second copy of OpenMP beside PyTorch's would abort the process.
namespace {

class Pool {
 public:
  ~Pool() {
    std::unique_lock lock(mutex_);
    closed_ = true;
    lock.unlock();
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void run(int helpers, const std::function<void()>& own, const std::function<void()>& help) {
    if (help_) return own();  // called from within `own`
    while (int(threads_.size()) < helpers) threads_.emplace_back([this] { serve(); });
    std::unique_lock lock(mutex_);
    help_ = &help;
    wanted_ = helpers;
    lock.unlock();
    wake_.notify_all();
    own();
    lock.lock();
    wanted_ = 0;  // a helper that has not woken yet is no longer needed
    done_.wait(lock, [this] { return running_ == 0; });
    help_ = nullptr;
  }

 private:
  void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      wake_.wait(lock, [this] { return closed_ || wanted_ > 0; });
      if (closed_) return;
      --wanted_;
      ++running_;
      lock.unlock();
      (*help_)();
      lock.lock();
      if (--running_ == 0) done_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_, done_;
  std::vector<std::thread> threads_;
  const std::function<void()>* help_ = nullptr;
  int wanted_ = 0, running_ = 0;
  bool closed_ = false;
};

thread_local std::unique_ptr<Pool> pool;  // each calling thread has its own, as under OpenMP

}  // namespace

void with_helpers(int helpers, const std::function<void()>& own,
                  const std::function<void()>& help) {
  if (!pool) pool = std::make_unique<Pool>();
  pool->run(helpers, own, help);
}

void prepare_threads() {
  // A forked child has none of the pool's threads, so it can neither use it nor destroy it.
  pthread_atfork(nullptr, nullptr, [] { static_cast<void>(pool.release()); });
}

int processors() { return std::max(int(std::thread::hardware_concurrency()), 1); }

#endif

}  // namespace varilens
