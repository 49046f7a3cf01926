// Where threads come from: OpenMP, or without it a pool of our own.
#pragma once

#include <functional>

namespace varilens {

// Runs `own` on the calling thread, and meanwhile `help` on up to `helpers` others, which may be
// none. Neither may throw.
void with_helpers(int helpers, const std::function<void()>& own, const std::function<void()>& help);

// Makes fork() safe after threads have run. Call it once.
void prepare_threads();

// The cores that this process may use, even if OMP_PROC_BIND has tied this thread to one of them.
int processors();

}  // namespace varilens
