// One pass over the table: the criterion and its gradient at L = A·M, without ever holding L.
#pragma once

#include <vector>

#include "criterion.h"
#include "integer_products.h"
#include "product.h"
#include "table.h"

namespace varilens {

struct Problem {
  const Table& table;
  const Criterion& criterion;
  const Matrix<double>& gram;
};

template <class S>
struct Evaluation {
  double value = 0;
  Matrix<S> cross;  // LᵀG: the gradient with respect to E, where L becomes L(I + E)
  Row<double> stiffness, cubes;
  Row<double> turning_stiffness;  // if the criterion knows it: see Criterion
};

template <class S>
class Pass {
 public:
  virtual ~Pass() = default;
  virtual void evaluate(const Matrix<S>& transform, Evaluation<S>& result) = 0;
};

// Computes every loading, for any criterion.
template <class S>
class DensePass : public Pass<S> {
 public:
  // A float pass uses integer products if `bits` is 8 or 16, and the CPU has them.
  DensePass(Team team, const Problem& problem, int bits = 8 * sizeof(S));

  void evaluate(const Matrix<S>& transform, Evaluation<S>& result) override;

 private:
  struct Worker {
    Scratch<S> block_memory, loading_memory, cross_memory;
    View<S> cross;
    Eigen::Array<S, 3, Eigen::Dynamic, Eigen::RowMajor> block_powers;  // second to fourth
    Eigen::Array<double, 3, Eigen::Dynamic, Eigen::RowMajor> powers;
    double value;
  };

  void set_column_terms();
  void add_block(Index share, Index first, Index count);

  Team team_;
  Problem problem_;
  std::vector<Worker> workers_;
  Scratch<S> transform_memory_;
  Panels<S> transform_{};
  std::unique_ptr<IntegerProducts> integers_;
  Matrix<double> wide_transform_, gram_transform_;
  Row<S> column_terms_;
};

}  // namespace varilens
