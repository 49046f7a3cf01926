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
  const auto key = [&](Index i) { return std::isnan(values[i]) ? HUGE_VAL : values[i]; };
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return key(a) < key(b); });
  return order;
}

}  // namespace varilens
