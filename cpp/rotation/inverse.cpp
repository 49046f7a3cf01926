#include "inverse.h"

#include <utility>
#include <vector>

#include "product.h"

namespace varilens {

template <class S>
Matrix<S> inverse_of(Team team, Matrix<S> matrix) {
  constexpr Index kWidth = 32;
  const Index k = matrix.rows();
  std::vector<Index> pivots(k);
  for (Index first = 0; first < k; first += kWidth) {
    // Eliminate within one panel of columns. The panel then holds the row operations, which a
    // product applies to the other columns.
    const Index width = std::min(kWidth, k - first);
    Matrix<S> panel = matrix.middleCols(first, width);
    for (Index j = 0, row = first; j < width; ++j, ++row) {
      Index& pivot = pivots[row] = row;
      for (Index i = row + 1; i < k; ++i) {
        if (std::abs(panel(i, j)) > std::abs(panel(pivot, j))) pivot = i;
      }
      panel.row(row).swap(panel.row(pivot));
      matrix.row(row).swap(matrix.row(pivot));
      const S scale = 1 / std::exchange(panel(row, j), 1);
      panel.row(row) *= scale;
      for (Index i = 0; i < k; ++i) {
        if (i == row) continue;
        const S factor = std::exchange(panel(i, j), 0);
        panel.row(i) -= factor * panel.row(row);
      }
    }
    if (width < k) {
      const Matrix<S> pivot_rows = matrix.middleRows(first, width);
      matrix.middleRows(first, width).setZero();
      multiply(team, view(panel), view(pivot_rows), view(matrix), Write::kAdd);
    }
    matrix.middleCols(first, width) = panel;
  }
  for (Index i = 0; i < k; ++i) {
    for (Index j = k - 1; j >= 0; --j) std::swap(matrix(i, j), matrix(i, pivots[j]));
  }
  return matrix;
}

template Matrix<float> inverse_of(Team, Matrix<float>);
template Matrix<double> inverse_of(Team, Matrix<double>);

}  // namespace varilens
