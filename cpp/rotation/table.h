// The tall matrix A to be rotated: the caller's rows, read in place and scaled on the way in.
#pragma once

#include <variant>

#include "parallel.h"

namespace varilens {

// Rows in a block: three blocks of a wide table fit the L2 cache, and of a narrow one the L1.
inline Index block_rows(Index cols) { return cols <= 64 ? 96 : 192; }

struct Table {
  std::variant<View<const float>, View<const double>> values;  // col_stride 1
  const double* row_scale;
  Index rows, cols;

  template <class S>
  void load(Index first, View<S> block) const {
    std::visit(
        [&](auto source) {
          using Wide = std::common_type_t<S, typename decltype(source)::Value>;
          for (Index i = 0; i < block.rows; ++i) {
            const auto* from = &source(first + i, 0);
            const Wide scale = Wide(row_scale[first + i]);
            S* to = &block(i, 0);
#pragma omp simd
            for (Index j = 0; j < cols; ++j) to[j] = S(from[j] * scale);
          }
        },
        values);
  }

  Team team_for(Team team) const {
    team.threads = int(std::min<Index>(team.threads, ceil_div(rows, block_rows(cols))));
    return team.sized_for(double(rows) * double(cols) * double(cols));
  }

  // Calls body(share, first, count) on every block of rows; `share` numbers the calling thread.
  template <class Body>
  void each_block(Team team, const Body& body) const {
    const Index size = block_rows(cols);
    team.split(rows, [&](Index share, Index first, Index count) {
      for (Index done = 0; done < count; done += size) {
        if (done || cols > 64) team.check();
        body(share, first + done, std::min(size, count - done));
      }
    });
  }
};

// AᵀA.
Matrix<double> gram(Team team, const Table& table);

}  // namespace varilens
