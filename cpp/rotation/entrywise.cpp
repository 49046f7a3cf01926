// Criteria that add up one function of each squared loading.
#include "criterion.h"

namespace varilens {
namespace {

// −½ Σ L² (ln L² + offset).
class Entropy : public CriterionOf<Entropy> {
 public:
  explicit Entropy(double offset) : offset_(offset) {}

  template <class S>
  double evaluate_block(const LoadingBlock<S>& block) const {
    const auto loadings = flat(block.loadings);
    auto gradient = flat(block.gradient);
    gradient = -loadings * (loadings.square() + std::numeric_limits<S>::min()).log();
    const double value = (loadings * gradient).sum() - offset_ * loadings.square().sum();
    gradient -= S(1 + offset_) * loadings;
    return value / 2;
  }

  Row<double> stiffness(const ColumnSums& sums, Index) const override { return 2 * sums.squares; }

 private:
  double offset_;
};

// weight · Σ (L² + epsilon)^(power/2).
class Lp : public CriterionOf<Lp> {
 public:
  explicit Lp(LpPower terms) : terms_(terms) {}

  template <class S>
  double evaluate_block(const LoadingBlock<S>& block) const {
    const auto loadings = flat(block.loadings);
    auto gradient = flat(block.gradient);
    const auto squares = loadings.square() + S(terms_.epsilon);
    gradient = (squares.log() * S(terms_.power / 2)).exp();
    const double value = block.gradient.matrix().sum();  // without the padding
    gradient *= S(terms_.weight * terms_.power) * loadings / squares;
    return terms_.weight * value;
  }

  Row<double> stiffness(const ColumnSums& sums, Index) const override {
    return sums.times_gradient;
  }

 private:
  LpPower terms_;
};

}  // namespace

std::shared_ptr<Criterion> entropy(double offset) { return std::make_shared<Entropy>(offset); }
std::shared_ptr<Criterion> lp(LpPower terms) { return std::make_shared<Lp>(terms); }

}  // namespace varilens
