// The nearest orthogonal matrix, by Newton–Schulz iteration. That is made of products alone,
// so unlike an SVD it is threaded and can be interrupted.
#pragma once

#include "parallel.h"

namespace varilens {

// Replaces a square matrix by its orthogonal polar factor, to the precision of S.
template <class S>
void orthonormalize(Team team, Matrix<S>& x);

// The same to about 2%, in the fewest steps, for singular values of `smallest` or more.
template <class S>
void approach_polar_factor(Team team, Matrix<S>& x, double smallest);

}  // namespace varilens
