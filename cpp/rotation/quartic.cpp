#include "criterion.h"
#include "simd.h"

namespace varilens {
namespace {

class Quartic : public CriterionOf<Quartic> {
 public:
  explicit Quartic(QuarticWeights weights) : w_(weights) {}

  bool couples_rows() const override { return w_.by_column != 0 || w_.overall != 0; }

  Row<double> column_terms(const Row<double>& squares) const override {
    return w_.by_column * squares + w_.overall * squares.sum();
  }

  template <class S>
  double evaluate_block(const LoadingBlock<S>& block) const {
    const Index cols = block.loadings.cols;
    const S weight = S(w_.weight), by_row = S(w_.by_row);
    Vector<S> first_mask = S(1) - Vector<S>{};
    first_mask[0] = w_.general ? 0 : 1;
    double value = 0;
    for (Index i = 0; i < block.loadings.rows; ++i) {
      const S* row = &block.loadings(i, 0);
      S* gradient = &block.gradient(i, 0);
      const auto counted = [&](Index j) { return j ? load(row + j) : load(row) * first_mask; };
      Vector<S> squares = {}, parts = {};
      if (by_row != 0) {
        for (Index j = 0; j < cols; j += kLanes<S>) squares += counted(j) * counted(j);
      }
      const S row_sum = sum_lanes<S>(squares), stretch = weight * by_row * row_sum;
      const S row_term = w_.orthogonal ? 0 : by_row * row_sum;
      for (Index j = 0; j < cols; j += kLanes<S>) {
        const Vector<S> l = counted(j);
        const Vector<S> g = weight * l * (row_term + load(block.column_terms + j) - l * l);
        store(gradient + j, g);
        parts += l * g;
      }
      value += sum_lanes<S>(parts);
      if (w_.orthogonal) {
        value += double(stretch) * row_sum;
        if (w_.general) gradient[0] = -stretch * row[0];
      }
    }
    return value / 4;  // a quartic's value is Σ(loading · gradient) / 4, by Euler's theorem
  }

  Row<double> stiffness(const ColumnSums& sums, Index rows) const override {
    return turning_stiffness(sums, rows).max(sums.times_gradient.abs());
  }

  Row<double> turning_stiffness(const ColumnSums& sums, Index rows) const override {
    // The spread of the squares, kept above zero for a column whose entries are all one size.
    return std::abs(w_.weight) * (sums.fourth_powers - 0.99 * sums.squares.square() / double(rows));
  }

  bool suits_polar_steps(Index rows) const override {
    return orthogonal_quartic() && w_.overall == 0 && w_.by_column <= 1.0 / double(rows);
  }

  const QuarticWeights* orthogonal_quartic() const override {
    return w_.orthogonal && w_.weight > 0 ? &w_ : nullptr;
  }

 private:
  QuarticWeights w_;
};

}  // namespace

std::shared_ptr<Criterion> quartic(QuarticWeights weights) {
  return std::make_shared<Quartic>(weights);
}

}  // namespace varilens
