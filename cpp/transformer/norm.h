// LayerNorm and RMSNorm in any basis.
#pragma once

#include "parallel.h"

namespace varilens {

// What the norm must know of the basis M. A null pointer means that the part is absent.
template <class S>
struct Metric {
  const S* mean_reader;  // M⁻¹1ᵀ/d; absent for RMSNorm
  const S* ones;         // 1M
  View<const S> factor;  // lower triangular, with factor·factorᵀ = Φ; absent when Φ = I
  double epsilon;
};

template <class S>
struct Affine {
  const S *gain, *bias;  // absent once folded into the next read
};

// stream, out: rows × d.
template <class S>
void normalize(Team team, Input<S> stream, const Metric<S>& metric, Affine<S> affine, View<S> out);

}  // namespace varilens
