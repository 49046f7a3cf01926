#include "geometry.h"

#include "inverse.h"
#include "polar.h"

namespace varilens {

// With fewer axes, L-BFGS soon learns for itself how much easier turning is than shearing.
constexpr Index kManyAxes = 128;

template <class S>
void Point<S>::measure() {
  constexpr double kLopsided = 100;  // the mean stiffness over the median
  const Row<double>& stiffness = evaluation.stiffness;
  const Index k = stiffness.size();
  Row<double> sorted = stiffness;
  std::nth_element(sorted.begin(), sorted.begin() + k / 2, sorted.end());
  scale = stiffness.sum() + 1e-300;
  median_stiffness = sorted[k / 2] + 1e-24 * scale + 1e-300;
  ordinary_scale = std::min(scale, kLopsided * double(k) * median_stiffness);
  if (!lopsided()) {
    gradient_norm = double(gradient.norm()) / scale;
    return;
  }
  // An entry that turns a stiffer column counts against that column's own stiffness.
  const Row<double> units = stiffness.max(ordinary_scale);
  double squares = 0;
  for (Index j = 0; j < k; ++j) {
    squares += (view(gradient).row(j).template cast<double>() / units.max(units[j])).square().sum();
  }
  gradient_norm = std::sqrt(squares);
}

template <class S>
void Geometry<S>::constrain(Matrix<S>& matrix, S on_ones) const {
  if (family_ != Family::kKeepOnes) return;
  const Row<S> means = matrix.colwise().mean();
  for (Index i = 0; i < matrix.rows(); ++i) {
    auto row = view(matrix).row(i);
    row -= means;
    row += on_ones / S(matrix.rows()) - row.mean();
  }
}

template <class S>
void Geometry<S>::settle_inverse(Point<S>& point) {
  point.inverse.rowwise().normalize();
  point.transform = inverse_of(team_, point.inverse);
  pass_.evaluate(point.transform, point.evaluation);
  const Matrix<S>& cross = point.evaluation.cross;
  const Matrix<S> phi = product<S>(team_, view(point.inverse), view(point.inverse).transposed());
  point.gradient = cross - cross.diagonal().asDiagonal() * phi;
  point.gradient.diagonal().setZero();
  point.measure();
}

template <class S>
void Geometry<S>::settle(Point<S>& point) {
  if (family_ == Family::kOblique) {
    point.inverse = inverse_of(team_, point.transform);
    return settle_inverse(point);
  }
  constrain(point.transform, 1);
  orthonormalize(team_, point.transform);
  pass_.evaluate(point.transform, point.evaluation);
  const Matrix<S>& cross = point.evaluation.cross;
  const Index k = cross.rows();
  point.gradient.resize(k, k);
  each_tile(team_, k, [&](Index i, Index j, Index rows, Index cols) {
    point.gradient.block(i, j, rows, cols) =
        (cross.block(i, j, rows, cols) - cross.block(j, i, cols, rows).transpose()) / 2;
  });
  constrain(point.gradient, 0);
  point.measure();
}

template <class S>
void Geometry<S>::move(const Point<S>& from, const Matrix<S>& step, Point<S>& to) {
  if (family_ == Family::kOblique) {
    to.inverse = from.inverse - product(team_, view(step), view(from.inverse));
    return settle_inverse(to);
  }
  to.transform = from.transform;
  multiply(team_, view(from.transform), view(step), view(to.transform), Write::kAdd);
  settle(to);
}

template <class S>
Preconditioner<S> Geometry<S>::preconditioner(const Point<S>& point) const {
  const Index k = point.transform.rows();
  // The floor keeps an almost empty column from taking all of each step.
  const Row<S> stiffness =
      (point.evaluation.stiffness + 0.01 * point.ordinary_scale / double(k) + 1e-30)
          .template cast<S>();
  Matrix<S> weights(k, k), skew_weights;
  for (Index j = 0; j < k; ++j) {
    if (family_ == Family::kOblique) {
      weights.row(j).setConstant(1 / stiffness[j]);
    } else {
      weights.row(j) = 2 / (stiffness + stiffness[j]);
    }
  }
  if (family_ == Family::kOblique && k >= kManyAxes && point.evaluation.turning_stiffness.size()) {
    const Row<S> turning =
        point.evaluation.turning_stiffness.template cast<S>() + S(0.1) * stiffness;
    skew_weights.resize(k, k);
    for (Index j = 0; j < k; ++j) skew_weights.row(j) = 1 / (turning + turning[j]);
  }
  return {std::move(weights), std::move(skew_weights)};
}

template struct Point<float>;
template struct Point<double>;
template class Geometry<float>;
template class Geometry<double>;

}  // namespace varilens
