#include "table.h"

#include <vector>

#include "product.h"

namespace varilens {

Matrix<double> gram(Team team, const Table& table) {
  const Index k = table.cols;
  team = table.team_for(team);
  std::vector<Matrix<double>> sums(team.threads, Matrix<double>::Zero(k, k));
  std::vector<Scratch<double>> memory(team.threads);
  table.each_block(team, [&](Index share, Index first, Index count) {
    const View<double> block = memory[share].take(count, k);
    table.load(first, block);
    // Only the panels on and below the diagonal.
    for (Index col = 0; col < k; col += kPanelCols<double>) {
      const Index width = std::min(kPanelCols<double>, k - col);
      multiply(block.middle_cols(col, k - col).transposed(),
               Panels<double>::of_padded(block.middle_cols(col, width)),
               view(sums[share]).middle_rows(col, k - col).middle_cols(col, width), Write::kAdd);
    }
  });
  for (int share = 1; share < team.threads; ++share) sums[0] += sums[share];
  return sums[0].selfadjointView<Eigen::Lower>();
}

}  // namespace varilens
