#include "polar.h"

#include <cmath>

#include "product.h"

namespace varilens {
namespace {

// x·xᵀ − I, multiplying one triangle only.
template <class S>
void set_defect(Team team, const Matrix<S>& x, Matrix<S>& defect) {
  const Index k = x.rows(), width = kPanelCols<S>;
  defect.resize(k, k);
  team.sized_for(double(k * k * k)).each(ceil_div(k, width), [&](Index panel) {
    const Index col = panel * width, cols = std::min(width, k - col), below = k - col - cols;
    multiply(Team{1, team.interrupt}, view(x).middle_rows(col, k - col),
             view(x).middle_rows(col, cols).transposed(),
             view(defect).middle_rows(col, k - col).middle_cols(col, cols));
    defect.block(col, col + cols, cols, below) =
        defect.block(col + cols, col, below, cols).transpose();
    defect.diagonal().segment(col, cols).array() -= 1;
  });
}

// An upper bound on the spectral norm of a symmetric matrix.
template <class S>
double norm_bound(Team team, const Matrix<S>& symmetric) {
  const Index k = symmetric.rows();
  Row<double> sums(k), squares(k);
  each_run(team, k, k, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      sums[i] = symmetric.row(i).cwiseAbs().sum();
      squares[i] = symmetric.row(i).squaredNorm();
    }
  });
  return std::min(sums.maxCoeff(), std::sqrt(squares.sum()));
}

// Applies the odd cubic that takes singular values in [low, high] nearest to 1 from below, and
// returns their new lower bound. `defect` and `spare` are overwritten.
template <class S>
double apply_cubic(Team team, Matrix<S>& x, Matrix<S>& defect, Matrix<S>& spare, double low,
                   double high) {
  const Index k = x.rows();
  const double scale = std::sqrt(3 / (low * low + low * high + high * high));
  const double linear = 1.5 * scale, cubic = -0.5 * scale * scale * scale;
  each_run(team, k, k, [&](Index first, Index count) {
    defect.middleRows(first, count) *= S(cubic);
    defect.diagonal().segment(first, count).array() += S(linear + cubic);
  });
  spare.resize(k, k);
  multiply(team, view(defect), view(x), view(spare));
  x.swap(spare);
  return low * (linear + cubic * low * low);
}

}  // namespace

template <class S>
void orthonormalize(Team team, Matrix<S>& x) {
  // A step squares the error, so from here one more reaches rounding.
  constexpr double kNear = std::is_same_v<S, float> ? 5e-3 : 3e-8;
  Matrix<S> defect, spare;
  for (int step = 0; step < 100; ++step) {
    set_defect(team, x, defect);
    const double error = norm_bound(team, defect), high = std::sqrt(1 + error);
    const double low = std::max(std::sqrt(std::max(1 - error, 0.0)), 0.3 * high);
    apply_cubic(team, x, defect, spare, low, high);
    if (!(error > kNear)) return;
  }
}

template <class S>
void approach_polar_factor(Team team, Matrix<S>& x, double smallest) {
  constexpr double kMargin = 1.001;  // rounding must not carry a singular value past the bound
  Matrix<S> defect, spare;
  set_defect(team, x, defect);
  defect.diagonal().array() += 1;
  const double high = kMargin * std::sqrt(norm_bound(team, defect));
  defect.diagonal().array() -= 1;
  double low = apply_cubic(team, x, defect, spare, std::clamp(smallest, 1e-7 * high, high), high);
  while (low < 0.98) {
    set_defect(team, x, defect);
    low = apply_cubic(team, x, defect, spare, low, kMargin);
  }
}

template void orthonormalize(Team, Matrix<float>&);
template void orthonormalize(Team, Matrix<double>&);
template void approach_polar_factor(Team, Matrix<float>&, double);

}  // namespace varilens
