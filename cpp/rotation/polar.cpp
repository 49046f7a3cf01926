#include "polar.h"

#include <cmath>

#include "inverse.h"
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

// Applies the odd cubic that takes singular values in [low, high] nearest to 1 from below, and
// overwrites `defect` and `spare`.
template <class S>
void apply_cubic(Team team, Matrix<S>& x, Matrix<S>& defect, Matrix<S>& spare, double low,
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
}

// The spectral norm, roughly and from below, by power iteration from the longest row.
template <class S>
double estimate_norm(const Matrix<S>& x) {
  Index longest = 0;
  x.rowwise().squaredNorm().maxCoeff(&longest);
  Eigen::RowVectorX<S> direction = x.row(longest);
  for (int step = 0; step < 2; ++step) {
    direction = (x * direction.normalized().transpose()).normalized().transpose() * x;
  }
  return direction.norm();
}

// How far the squared singular values may lie from 1.
template <class S>
double defect_norm(const Matrix<S>& defect) {
  // The bounds are safe, but for a large matrix they are loose enough to cost a step. Too low an
  // estimate does no harm while it is small.
  if (defect.rows() >= 128) {
    if (const double estimate = 1.2 * estimate_norm(defect); estimate < 0.5) return estimate;
  }
  return std::min(defect.cwiseAbs().rowwise().sum().maxCoeff(), defect.norm());
}

}  // namespace

template <class S>
void orthonormalize(Team team, Matrix<S>& x, double tolerance) {
  // A step squares the error, so from here one more is enough.
  const double near = std::max(std::sqrt(tolerance), std::is_same_v<S, float> ? 5e-3 : 3e-8);
  Matrix<S> defect, spare;
  for (int step = 0; step < 100; ++step) {
    set_defect(team, x, defect);
    const double error = defect_norm(defect), high = std::sqrt(1 + error);
    const double low = std::max(std::sqrt(std::max(1 - error, 0.0)), 0.3 * high);
    apply_cubic(team, x, defect, spare, low, high);
    if (!(error > near)) return;
  }
}

void approach_polar_factor(Team team, Matrix<float>& x) {
  constexpr double kNear = 1.12;  // the condition number at which to stop
  Matrix<float> inverse = inverse_of(team, x);
  double high = 1.1 * estimate_norm(x),
         low = 0.9 / estimate_norm(inverse);  // of the singular values
  if (!std::isfinite(high / low)) return void(x.setIdentity());
  while (true) {
    const double middle = std::sqrt(high * low);
    high = (high / middle + middle / high) / 2;
    low = 1;
    const double half = high < kNear ? 1 / (low + high) : 0.5;  // the last step centres them on 1
    const float by_x = float(half / middle), by_inverse = float(half * middle);
    each_tile(team, x.rows(), [&](Index i, Index j, Index rows, Index cols) {
      auto tile = x.block(i, j, rows, cols);
      tile = by_x * tile + by_inverse * inverse.block(j, i, cols, rows).transpose();
    });
    if (high < kNear) return;
    inverse = x;
    inverse = inverse_of(team, std::move(inverse));
  }
}

template void orthonormalize(Team, Matrix<float>&, double);
template void orthonormalize(Team, Matrix<double>&, double);

}  // namespace varilens
