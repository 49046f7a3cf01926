#include "criterion.h"

namespace varilens {
namespace {

// The squared distance to a goal, over the entries that it specifies.
class Target : public CriterionOf<Target> {
 public:
  explicit Target(Matrix<double> goal) : goal_(std::move(goal)) {}

  template <class S>
  double evaluate_block(const LoadingBlock<S>& block) const {
    double value = 0;
    for (Index i = 0; i < block.loadings.rows; ++i) {
      const auto goal = view(goal_).row(block.offset + i).template cast<S>();
      auto gradient = block.gradient.row(i);
      gradient = goal.isNaN().select(S(0), 2 * (block.loadings.row(i) - goal));
      value += gradient.square().sum();
    }
    return value / 4;
  }

  Row<double> stiffness(const ColumnSums& sums, Index) const override { return 2 * sums.squares; }

 private:
  Matrix<double> goal_;
};

}  // namespace

std::shared_ptr<Criterion> target(Matrix<double> goal) {
  return std::make_shared<Target>(std::move(goal));
}

}  // namespace varilens
