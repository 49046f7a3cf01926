#pragma once

#include "parallel.h"

namespace varilens {

// Gauss–Jordan elimination with partial pivoting. Nearly all of it is threaded, interruptible
// products; Eigen's LU is neither. A singular matrix gives infinities or NaN.
template <class S>
Matrix<S> inverse_of(Team team, Matrix<S> matrix);

}  // namespace varilens
