#include "criterion.h"
#include "simd.h"

namespace varilens {
namespace {

// The sum over rows of the geometric mean of L² + delta, without a `general` first column.
class Geomin : public CriterionOf<Geomin> {
 public:
  Geomin(double delta, bool general) : delta_(delta), general_(general) {}

  template <class S>
  double evaluate_block(const LoadingBlock<S>& block) const {
    const Index rows = block.loadings.rows;
    const S counted = S(std::max<Index>(block.loadings.cols - general_, 1));
    const auto loadings = flat(block.loadings);
    auto gradient = flat(block.gradient);
    gradient = (loadings.square() + S(delta_)).log();
    if (general_) block.gradient.matrix().col(0).setZero();
    const Row<S> means = (block.gradient.matrix().rowwise().sum().array() / counted).exp();
    gradient = loadings / (loadings.square() + S(delta_));
    for (Index i = 0; i < rows; ++i) block.gradient.row(i) *= 2 * means[i] / counted;
    if (general_) block.gradient.matrix().col(0).setZero();
    return means.template cast<double>().sum();
  }

  Row<double> stiffness(const ColumnSums& sums, Index) const override {
    // A general factor has no gradient, but turning it moves the others.
    Row<double> stiffness = sums.times_gradient;
    if (general_) stiffness[0] = stiffness.mean();
    return stiffness;
  }

 private:
  double delta_;
  bool general_;
};

}  // namespace

std::shared_ptr<Criterion> geomin(double delta, bool general) {
  return std::make_shared<Geomin>(delta, general);
}

}  // namespace varilens
