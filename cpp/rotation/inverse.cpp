#include "inverse.h"

#include <numeric>
#include <utility>
#include <vector>

#include "product.h"

namespace varilens {
namespace {

constexpr Index kWidth = 64;       // columns eliminated at a time
constexpr Index kRowsInTask = 96;  // rows that a thread updates at a time

template <class S>
void invert_small(Matrix<S>& matrix) {
  const Index k = matrix.rows();
  Index pivots[kWidth];
  for (Index j = 0; j < k; ++j) {
    Index& pivot = pivots[j] = j;
    for (Index i = j + 1; i < k; ++i) {
      if (std::abs(matrix(i, j)) > std::abs(matrix(pivot, j))) pivot = i;
    }
    matrix.row(j).swap(matrix.row(pivot));
    const S scale = 1 / std::exchange(matrix(j, j), 1);
    matrix.row(j) *= scale;
    for (Index i = 0; i < k; ++i) {
      if (i == j) continue;
      const S factor = matrix(i, j);
      matrix.row(i) -= factor * matrix.row(j);
      matrix(i, j) = -factor * scale;
    }
  }
  for (Index j = k - 1; j >= 0; --j) matrix.col(j).swap(matrix.col(pivots[j]));
}

// Moves to the diagonal the rows that partial pivoting picks for these columns, and swaps `order`
// alike. Only a copy of the columns is eliminated, transposed so that the work runs along memory.
template <class S>
void pivot_rows(Matrix<S>& matrix, Index first, Index width, std::vector<Index>& order) {
  const Index rows = matrix.rows() - first;
  Matrix<S> columns = matrix.block(first, first, rows, width).transpose();
  for (Index j = 0; j < width; ++j) {
    const auto rest = columns.row(j).tail(rows - j);
    const S largest = rest.cwiseAbs().maxCoeff();
    Index pivot = j;
    while (pivot + 1 < rows && std::abs(columns(j, pivot)) < largest) ++pivot;
    if (pivot != j) {
      columns.col(j).swap(columns.col(pivot));
      matrix.row(first + j).swap(matrix.row(first + pivot));
      std::swap(order[first + j], order[first + pivot]);
    }
    const S scale = 1 / columns(j, j);
    for (Index later = j + 1; later < width; ++later) {
      const S factor = scale * columns(later, j);
      columns.row(later).tail(rows - j) -= factor * rest;
    }
  }
}

template <class S>
void eliminate(Team team, Matrix<S>& matrix, Index first, Index width) {
  thread_local Scratch<S> memory;
  const Index k = matrix.rows();
  Matrix<S> corner = matrix.block(first, first, width, width);
  invert_small(corner);
  matrix.block(first, first, width, width).setIdentity();
  Matrix<S> solved = product<S>(team, view(corner), view(matrix).middle_rows(first, width));
  matrix.middleRows(first, width) = solved;
  const Panels<S> packed = pack<S>(Team{}, view(solved), memory);

  const Index above = ceil_div(first, kRowsInTask),
              below = ceil_div(k - first - width, kRowsInTask);
  team.each(above + below, [&](Index task) {
    team.check();
    const Index row =
        task < above ? task * kRowsInTask : first + width + (task - above) * kRowsInTask;
    const Index rows = std::min(kRowsInTask, (task < above ? first : k) - row);
    const Matrix<S> factors = -matrix.block(row, first, rows, width);
    matrix.block(row, first, rows, width).setZero();
    multiply(view(factors), packed, view(matrix).middle_rows(row, rows), Write::kAdd);
  });
}

}  // namespace

template <class S>
Matrix<S> inverse_of(Team team, Matrix<S> matrix) {
  const Index k = matrix.rows();
  if (k <= kWidth) {
    invert_small(matrix);
    return matrix;
  }
  std::vector<Index> order(k);
  std::iota(order.begin(), order.end(), 0);
  for (Index first = 0; first < k; first += kWidth) {
    const Index width = std::min(kWidth, k - first);
    pivot_rows(matrix, first, width, order);
    eliminate(team, matrix, first, width);
  }
  // Rows that were swapped in the matrix are columns to swap back in its inverse.
  if (std::is_sorted(order.begin(), order.end())) return matrix;
  each_run(team, k, k, [&](Index first, Index count) {
    Row<S> row;
    for (Index i = first; i < first + count; ++i) {
      row = matrix.row(i);
      for (Index j = 0; j < k; ++j) matrix(i, order[j]) = row[j];
    }
  });
  return matrix;
}

template Matrix<float> inverse_of(Team, Matrix<float>);
template Matrix<double> inverse_of(Team, Matrix<double>);

}  // namespace varilens
