// LayerNorm and RMSNorm in any basis.
#pragma once

#include <cmath>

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

// gradient: rows × d. It is with respect to the output, and becomes that with respect to `stream`.
template <class S>
void normalize_backward(Team team, Input<S> stream, const Metric<S>& metric, Affine<S> affine,
                        View<S> gradient);

// RMSNorm of each run of a row that has as many coordinates as the gain, if there is a gain.
template <class S>
void normalize_runs(View<S> row, View<const S> gain, double epsilon) {
  for (Index first = 0; gain.data && first < row.cols; first += gain.cols) {
    auto run = row.middle_cols(first, gain.cols).row(0);
    run *= gain.row(0) * S(1 / std::sqrt(double(run.square().mean()) + epsilon));
  }
}

template <class S>
void normalize_runs_backward(Input<S> row, View<const S> gain, double epsilon, View<S> gradient) {
  for (Index first = 0; gain.data && first < row.cols; first += gain.cols) {
    const auto run = row.middle_cols(first, gain.cols).row(0);
    auto slope = gradient.middle_cols(first, gain.cols).row(0);
    const S scale = S(1 / std::sqrt(double(run.square().mean()) + epsilon));
    slope *= gain.row(0) * scale;
    slope -= run * ((slope * run).mean() * scale * scale);
  }
}

}  // namespace varilens
