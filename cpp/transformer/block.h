// One transformer block, for every family: attention, then an MLP, each added to the stream.
#pragma once

#include "attention.h"
#include "norm.h"

namespace varilens {

enum class Activation { kGeluTanh, kGelu, kSilu, kRelu };

// x·weight + bias. A weight is fastest with contiguous columns.
template <class S>
struct Linear {
  View<const S> weight;
  const S* bias;  // may be absent
};

template <class S>
struct Block {
  Affine<S> attention_norm;
  Linear<S> attention_in, attention_out;
  Affine<S> mlp_norm;
  Linear<S> mlp_in, mlp_out;  // a gated mlp_in is twice as wide as mlp_out is tall: (gate | up)
  Heads heads;
  double attention_scale;
  Activation activation;
};

// stream: rows × d, updated in place.
template <class S>
void run_block(Team team, const Block<S>& block, const Metric<S>& metric, const Batch<S>& batch,
               View<S> stream);

}  // namespace varilens
