#include "criterion.h"
#include "simd.h"

namespace varilens {
namespace {

// The sum over rows of the geometric mean of L² + delta.
class Geomin : public CriterionOf<Geomin> {
 public:
  explicit Geomin(double delta) : delta_(delta) {}

  template <class S>
  double evaluate_block(const LoadingBlock<S>& block) const {
    const Index rows = block.loadings.rows, cols = block.loadings.cols;
    // Take the logarithms of the whole block, padding included, as one flat array, so that short
    // rows vectorise too.
    const Index size = rows * block.loadings.row_stride;
    const Eigen::Map<const Row<S>> loadings(block.loadings.data, size);
    Eigen::Map<Row<S>> gradient(block.gradient.data, size);
    gradient = (loadings.square() + S(delta_)).log();
    const Row<S> means = (block.gradient.matrix().rowwise().sum().array() / S(cols)).exp();
    gradient = loadings / (loadings.square() + S(delta_));
    for (Index i = 0; i < rows; ++i) block.gradient.row(i) *= 2 * means[i] / S(cols);
    return means.template cast<double>().sum();
  }

  Row<double> stiffness(const ColumnSums& sums, Index) const override {
    return sums.times_gradient;
  }

 private:
  double delta_;
};

}  // namespace

std::shared_ptr<Criterion> geomin(double delta) { return std::make_shared<Geomin>(delta); }

}  // namespace varilens
