// The families of transforms, and how to move within each.
//
// A step E takes L to L(I + E), to first order. Orthogonal steps are skew. Oblique steps have no
// diagonal, and are followed by the rescaling that keeps the diagonal of Φ = (MᵀM)⁻¹ at one.
#pragma once

#include "pass.h"

namespace varilens {

enum class Family { kOrthogonal, kOblique, kKeepOnes };  // the last is orthogonal, with 1M = 1

template <class S>
struct Point {
  Matrix<S> transform;
  Matrix<S> inverse;  // oblique only
  Evaluation<S> evaluation;
  Matrix<S> gradient;  // with respect to a step

  double value() const { return evaluation.value; }
  double scale() const { return evaluation.stiffness.sum() + 1e-300; }
  double gradient_norm() const { return double(gradient.norm()) / scale(); }

  // The plateau rule's unit. `scale` would not do: one very large factor can dominate that sum, and
  // the search would stop while the other axes were still improving.
  double median_stiffness() const {
    Row<double> sorted = evaluation.stiffness;
    std::nth_element(sorted.begin(), sorted.begin() + sorted.size() / 2, sorted.end());
    return sorted[sorted.size() / 2] + 1e-9 * scale();
  }
};

template <class S>
class Geometry {
 public:
  Geometry(Team team, const Problem& problem, Family family)
      : team_(team), pass_(team, problem), family_(family) {}

  // Replaces point.transform by the nearest member of the family, and evaluates it there.
  void settle(Point<S>& point);
  void move(const Point<S>& from, const Matrix<S>& step, Point<S>& to);

  // One over the curvature expected along each entry of a step.
  void set_preconditioner(const Point<S>& point, Matrix<S>& weights) const;

  // For kKeepOnes, makes the ones direction an eigenvector on both sides, with this eigenvalue.
  void constrain(Matrix<S>& matrix, S on_ones) const;

  Pass<S>& pass() { return pass_; }
  Team team() const { return team_; }

 private:
  void settle_inverse(Point<S>& point);

  Team team_;
  Pass<S> pass_;
  Family family_;
};

}  // namespace varilens
