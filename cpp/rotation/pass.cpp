#include "pass.h"

namespace varilens {

template <class S>
DensePass<S>::DensePass(Team team, const Problem& problem, int bits)
    : team_(problem.table.team_for(team)),
      problem_(problem),
      workers_(team_.threads),
      integers_(integer_products(bits, team_.threads)),
      column_terms_(Row<S>::Zero(whole_vectors<S>(problem.table.cols))) {}

// The columns' sums of squares are the diagonal of MᵀAᵀAM, known before any row is read.
template <class S>
void DensePass<S>::set_column_terms() {
  const Index k = wide_transform_.cols();
  gram_transform_.resize(k, k);
  multiply(team_, view(problem_.gram), view(wide_transform_), view(gram_transform_));
  Row<double> squares = Row<double>::Zero(k);
  each_run(team_, k, k, [&](Index first, Index count) {
    for (Index i = 0; i < k; ++i) {
      squares.segment(first, count) += view(wide_transform_).middle_cols(first, count).row(i) *
                                       view(gram_transform_).middle_cols(first, count).row(i);
    }
  });
  column_terms_.head(k) = problem_.criterion.column_terms(squares).template cast<S>();
}

template <class S>
void DensePass<S>::add_block(Index share, Index first, Index count) {
  Worker& worker = workers_[share];
  const Index k = problem_.table.cols;
  const View<S> block = worker.block_memory.take(count, k);
  const View<S> loadings = worker.loading_memory.take(count, k);
  const View<S> gradient = block;  // reuses the block, which is not read once rotated
  const auto padded = [&](View<S> matrix) { return matrix.middle_cols(0, whole_vectors<S>(k)); };

  problem_.table.load(first, block);
  if constexpr (std::is_same_v<S, float>) {
    if (integers_) integers_->rotate(share, block, loadings);
  }
  if (!integers_) multiply(block, transform_, padded(loadings), Write::kAssign);

  worker.value +=
      problem_.criterion.evaluate(LoadingBlock<S>{loadings, gradient, first, column_terms_.data()});
  for (Index j = 0; j < k; j += kLanes<S>) {
    Vector<S> powers[3] = {};
    for (Index i = 0; i < count; ++i) {
      const Vector<S> loading = load(&loadings(i, j)), square = loading * loading;
      powers[0] += square;
      powers[1] += square * loading;
      powers[2] += square * square;
    }
    for (int n = 0; n < 3; ++n) store(&worker.block_powers(n, j), powers[n]);
  }
  worker.powers += worker.block_powers.template cast<double>();

  if constexpr (std::is_same_v<S, float>) {
    if (integers_) return integers_->add_cross(share, loadings, gradient, worker.cross);
  }
  multiply(loadings.transposed(), Panels<S>::of_padded(gradient), padded(worker.cross),
           Write::kAdd);
}

template <class S>
void DensePass<S>::evaluate(const Matrix<S>& transform, Evaluation<S>& result) {
  const Index k = transform.cols();
  wide_transform_.resize(k, k);
  each_run(team_, k, k, [&](Index first, Index count) {
    wide_transform_.middleRows(first, count) =
        transform.middleRows(first, count).template cast<double>();
  });
  if (integers_) {
    integers_->set_transform(team_, view(wide_transform_));
  } else {
    transform_ = pack(team_, view(transform), transform_memory_);
  }
  // The column terms must come from the transform as rounded above. Varimax is a small difference
  // between them and the rows' own terms, so any mismatch would swamp it.
  if (problem_.criterion.couples_rows()) set_column_terms();

  team_.each(team_.threads, [&](Index share) {
    Worker& worker = workers_[share];
    worker.cross = worker.cross_memory.take_zeros(k, k);
    worker.block_powers.resize(3, whole_vectors<S>(k));
    worker.powers.setZero(3, whole_vectors<S>(k));
    worker.value = 0;
  });
  problem_.table.each_block(
      team_, [&](Index share, Index first, Index count) { add_block(share, first, count); });

  result.cross.resize(k, k);
  each_run(team_, k, k, [&](Index first, Index count) {
    auto rows = result.cross.middleRows(first, count);
    rows.setZero();
    for (const Worker& worker : workers_) rows += worker.cross.middle_rows(first, count).matrix();
  });
  Worker& total = workers_[0];
  for (int share = 1; share < team_.threads; ++share) {
    total.value += workers_[share].value;
    total.powers += workers_[share].powers;
  }
  const ColumnSums sums{total.powers.row(0).head(k), total.powers.row(1).head(k),
                        total.powers.row(2).head(k),
                        result.cross.diagonal().transpose().template cast<double>()};
  result.value = total.value;
  result.cubes = sums.cubes;
  result.stiffness = problem_.criterion.stiffness(sums, problem_.table.rows);
  result.turning_stiffness = problem_.criterion.turning_stiffness(sums, problem_.table.rows);
}

template class DensePass<float>;
template class DensePass<double>;

}  // namespace varilens
