#include "table.h"

#include <vector>

#include "product.h"

namespace varilens {

// No sum depends on the number of threads, so that machines of any size agree to the bit. Threads
// take fixed shares of the rows of a narrow table, and panels of the columns of a wide one.
Matrix<double> gram(Team team, const Table& table) {
  constexpr Index kManyColumns = 128, kShares = 16, kWidth = kPanelCols<double>;
  const Index k = table.cols, size = block_rows(k), blocks = ceil_div(table.rows, size);
  const Index shares = k < kManyColumns ? std::min(kShares, blocks) : 1;
  team = team.sized_for(double(table.rows) * double(k) * double(k));
  const Team alone{1, team.interrupt};
  std::vector<Matrix<double>> sums(shares);
  (k < kManyColumns ? team : alone).each(shares, [&](Index share) {
    sums[share].setZero(k, k);
    Scratch<double> memory;
    for (Index n = blocks * share / shares; n < blocks * (share + 1) / shares; ++n) {
      team.check();
      const View<double> block = memory.take(std::min(size, table.rows - n * size), k);
      table.load(n * size, block);
      // Only the panels on and below the diagonal.
      (k < kManyColumns ? alone : team).each(ceil_div(k, kWidth), [&](Index panel) {
        const Index col = panel * kWidth, width = std::min(kWidth, k - col);
        multiply(block.middle_cols(col, k - col).transposed(),
                 Panels<double>::of_padded(block.middle_cols(col, width)),
                 view(sums[share]).middle_rows(col, k - col).middle_cols(col, width), Write::kAdd);
      });
    }
  });
  for (Index share = 1; share < shares; ++share) sums[0] += sums[share];
  return sums[0].selfadjointView<Eigen::Lower>();
}

}  // namespace varilens
