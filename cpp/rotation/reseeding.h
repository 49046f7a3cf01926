// An axis that holds no cluster can drift for hundreds of steps before it finds one. So look for
// clusters among the rows that no axis explains, and hand them to the weakest axes.
#pragma once

#include "geometry.h"
#include "sparse_pass.h"

namespace varilens {

class Reseeding {
 public:
  Reseeding(Team team, const Problem& problem, const SparsePass& pass)
      : team_(team), problem_(problem), pass_(pass) {}

  // Gives weak axes the gradients of new clusters, so that the next polar step turns them there.
  // `point` must be the last that the pass evaluated. Returns those axes.
  std::vector<Index> operator()(Point<float>& point);

 private:
  // A row for each, in the rotated coordinates.
  struct Candidates {
    Matrix<float> directions;  // of unit length
    Matrix<float> pulls;       // minus their gradients
    Row<double> gains;         // in the units of stiffness
  };

  Matrix<float> unexplained_rows(Index count);
  Candidates grow(const Matrix<float>& seeds, const Point<float>& point) const;

  Team team_;
  const Problem& problem_;
  const SparsePass& pass_;
  Index round_ = 0;
};

}  // namespace varilens
