#include "criterion.h"

namespace varilens {
namespace {

// The sum of the squared, weighted differences from a goal.
class Target : public CriterionOf<Target> {
 public:
  Target(Matrix<double> goal, Matrix<double> weights)
      : goal_(std::move(goal)), weights_(std::move(weights)), heaviest_(weights_.maxCoeff()) {}

  template <class S>
  double evaluate_block(const LoadingBlock<S>& block) const {
    double value = 0;
    for (Index i = 0; i < block.loadings.rows; ++i) {
      const auto goal = view(goal_).row(block.offset + i).template cast<S>();
      const auto weights = view(weights_).row(block.offset + i).template cast<S>();
      auto gradient = block.gradient.row(i);
      gradient = weights * (block.loadings.row(i) - goal);
      value += gradient.square().sum();
      gradient *= 2 * weights;
    }
    return value;
  }

  Row<double> stiffness(const ColumnSums& sums, Index) const override {
    return 2 * heaviest_ * heaviest_ * sums.squares;
  }

 private:
  Matrix<double> goal_, weights_;
  double heaviest_;
};

}  // namespace

std::shared_ptr<Criterion> target(Matrix<double> goal, Matrix<double> weights) {
  return std::make_shared<Target>(std::move(goal), std::move(weights));
}

}  // namespace varilens
