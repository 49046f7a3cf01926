#include "sparse_pass.h"

namespace varilens {
namespace {

Row<double> squared_lengths(Team team, const Table& table) {
  Row<double> squares(table.rows);
  std::vector<Scratch<double>> memory(team.threads);
  table.each_block(team, [&](Index share, Index first, Index count) {
    const View<double> block = memory[share].take(count, table.cols);
    table.load(first, block);
    for (Index i = 0; i < count; ++i) squares[first + i] = block.row(i).square().sum();
  });
  return squares;
}

}  // namespace

SparsePass::SparsePass(Team team, const Problem& problem)
    : team_(problem.table.team_for(team)),
      problem_(problem),
      weights_(*problem.criterion.orthogonal_quartic()),
      gram_(problem.gram.cast<float>()),
      row_squares_(squared_lengths(team_, problem.table)),
      working_set_(team_, problem.table, gram_, problem.table.cols) {
  if (!weights_.general) return;
  Table weighted = problem.table;
  const Row<double> scale =
      Eigen::Map<const Row<double>>(weighted.row_scale, weighted.rows) * row_squares_.sqrt();
  weighted.row_scale = scale.data();
  weighted_gram_ = gram(team_, weighted);
}

void SparsePass::set_gradients(const PowerSums& sums, Matrix<float>& gradients) const {
  const Index n = sums.cubic.rows(), k = sums.cubic.cols();
  const Row<double> terms =
      weights_.by_column * sums.squares + weights_.overall * problem_.gram.trace();
  gradients.resize(n, k);
  each_run(team_, n, k, [&](Index first, Index count) {
    for (Index j = first; j < first + count; ++j) {
      gradients.row(j) =
          float(weights_.weight) * (float(terms[j]) * sums.linear.row(j) - sums.cubic.row(j));
    }
  });
}

void SparsePass::evaluate(const Matrix<float>& transform, Evaluation<float>& result) {
  const Index k = transform.cols();
  const QuarticWeights& w = weights_;
  axes_.resize(k, k);
  each_tile(team_, k, [&](Index i, Index j, Index rows, Index cols) {
    axes_.block(i, j, rows, cols) = transform.block(j, i, cols, rows).transpose();
  });
  const PowerSums& sums = working_set_.evaluate(axes_);
  set_gradients(sums, gradients_);

  const Index counted = k - w.general;
  const auto squares = sums.squares.tail(counted);
  double row_term = row_squares_.square().sum();
  if (w.general) {
    // A row's sum of squares over the other columns is its squared length, less its first square.
    const Eigen::RowVectorXd first = axes_.row(0).cast<double>(), weighted = first * weighted_gram_;
    row_term += sums.fourth_powers[0] - 2 * weighted.dot(first);
    gradients_.row(0) = float(w.weight * w.by_row) * (sums.cubic.row(0) - weighted.cast<float>());
  }
  result.value = w.weight / 4 *
                 (w.by_row * row_term - sums.fourth_powers.tail(counted).sum() +
                  w.by_column * squares.square().sum() + w.overall * squares.sum() * squares.sum());
  result.cross.resize(k, k);
  multiply(team_, view(axes_), view(gradients_).transposed(), view(result.cross));
  result.cubes.setZero(k);  // only the exact pass's are used
  result.stiffness =
      problem_.criterion.stiffness({sums.squares, result.cubes, sums.fourth_powers,
                                    result.cross.diagonal().transpose().cast<double>()},
                                   problem_.table.rows);
}

}  // namespace varilens
