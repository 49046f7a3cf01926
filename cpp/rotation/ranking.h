#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "matrix.h"

namespace varilens {

// The indices that sort `values`, with ties in their own order and NaN last.
inline std::vector<Index> ascending(const Row<double>& values) {
  std::vector<Index> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](Index i) { return std::isnan(values[i]) ? HUGE_VAL : values[i]; });
  return order;
}

}  // namespace varilens
