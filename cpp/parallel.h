// Work on several threads, which can be interrupted.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <thread>

#include "matrix.h"
#include "threads.h"

namespace varilens {

struct Interrupted : std::exception {};

// Lets long work stop early. Any thread may call check(), but only the thread that made this object
// calls `requested`, at most once a period.
class Interrupt {
 public:
  explicit Interrupt(std::function<bool()> requested) : requested_(std::move(requested)) {}

  void check() {
    if (!stopped_ && std::this_thread::get_id() == owner_ && Clock::now() >= next_) {
      stopped_ = requested_();
      next_ = Clock::now() + kPeriod;
    }
    if (stopped_) throw Interrupted();
  }

  void request() { stopped_ = true; }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kPeriod{50};

  std::function<bool()> requested_;
  std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point next_ = Clock::now() + kPeriod;
  std::atomic<bool> stopped_ = false;
};

// Runs the tasks on up to `threads` threads, and on fewer while other processes hold the cores.
void share_tasks(int threads, Index tasks, const std::function<void(Index)>& body);

struct Team {
  int threads = 1;
  Interrupt* interrupt = nullptr;

  // Waking a thread costs about as much as this many multiply-adds.
  static constexpr double kGrain = 1 << 17;

  Team sized_for(double work) const {
    return {static_cast<int>(std::clamp(work / kGrain, 1.0, double(threads))), interrupt};
  }

  void check() const {
    if (interrupt) interrupt->check();
  }

  // Calls body(task) for each task, in any order, and rethrows the first exception afterwards.
  template <class Body>
  void each(Index tasks, const Body& body) const {
    if (threads > 1 && tasks > 1) return share_tasks(threads, tasks, std::cref(body));
    for (Index task = 0; task < tasks; ++task) body(task);
  }

  // Splits [0, count) into one range for each thread, and calls body(share, first, size) on each.
  // The ranges depend only on the thread count, so sums over them give the same bits every time.
  template <class Body>
  void split(Index count, const Body& body) const {
    each(threads, [&](Index share) {
      const Index first = count * share / threads;
      body(share, first, count * (share + 1) / threads - first);
    });
  }
};

// Calls body(first, count) on runs of rows, for cheap work on each entry of a matrix.
template <class Body>
void each_run(Team team, Index rows, Index cols, const Body& body) {
  team.sized_for(8.0 * double(rows * cols)).split(rows, [&](Index, Index first, Index count) {
    body(first, count);
  });
}

// Calls body(row, col, rows, cols) on tiles of a square matrix, small enough to transpose in cache.
template <class Body>
void each_tile(Team team, Index size, const Body& body) {
  constexpr Index kSide = 16;
  each_run(team, ceil_div(size, kSide), kSide * size, [&](Index first, Index count) {
    for (Index row = first * kSide; row < (first + count) * kSide; row += kSide) {
      for (Index col = 0; col < size; col += kSide) {
        body(row, col, std::min(kSide, size - row), std::min(kSide, size - col));
      }
    }
  });
}

}  // namespace varilens
