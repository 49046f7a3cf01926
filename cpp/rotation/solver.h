// Rotation from start to finish: which searches run, in which precision, from which starts.
#pragma once

#include <cstdint>
#include <optional>

#include "search.h"

namespace varilens {

struct Plan {
  Family family;
  bool large;  // worth searching in low precision first
  Rules rules;
  Index starts;
  std::uint64_t seed;
  std::optional<Matrix<double>> first_start;  // instead of the identity
  bool nudge;  // whether to move the first start a little, off any saddle
};

// All in float64, whatever the search used.
struct Solution {
  Matrix<double> transform;
  double value = 0, gradient_norm = 0;
  Row<double> cubes;  // each rotated column's sum of cubes
  Trail trail;
};

// Whether the search of a large problem would use a working set, which needs Problem::gram.
bool suits_working_set(const Table& table, const Criterion& criterion);

// Called with the start's number, and then as Progress is.
using StartProgress = std::function<void(Index, Index, double, double)>;

// One solution for each start that began. After an interrupt, a value is in the precision that its
// search had reached.
std::vector<Solution> solve(Team team, const Problem& problem, const Plan& plan,
                            const StartProgress& progress);

// The same for a pass that the caller provides, which only the calling thread evaluates.
std::vector<Solution> solve(Team team, Pass<double>& pass, Index columns, const Plan& plan,
                            const StartProgress& progress);

}  // namespace varilens
