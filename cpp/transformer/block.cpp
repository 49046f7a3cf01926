#include "block.h"

#include <cmath>

#include "product.h"

namespace varilens {
namespace {

template <class S>
void activate(Activation activation, Eigen::Map<Row<S>> x) {
  constexpr S kLargest = 60;  // the sigmoid is flat beyond this, and subnormals are slow
  switch (activation) {
    case Activation::kGeluTanh: {
      // x(1 + tanh u)/2 = x·sigmoid(2u), and an exponential is cheaper than a tanh.
      const S slope = S(-2 * std::sqrt(2 / M_PI));
      x /= 1 + (slope * x * (1 + S(0.044715) * x.square())).min(kLargest).max(-kLargest).exp();
      break;
    }
    case Activation::kGelu:
      x = x.unaryExpr([](S value) { return value * std::erfc(-value * S(M_SQRT1_2)) / 2; });
      break;
    case Activation::kSilu:
      x /= 1 + (-x).min(kLargest).max(-kLargest).exp();
      break;
    case Activation::kRelu:
      x = x.max(S(0));
  }
}

// Applies a linear map, then calls finish(i) on each row while it is still in cache.
template <class S, class Finish>
void apply(Team team, Input<S> in, const Linear<S>& map, View<S> out, Write write,
           const Finish& finish) {
  multiply(team, in, map.weight, out, write);
  each_run(team, out.rows, out.cols, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      if (map.bias) out.row(i) += Eigen::Map<const Row<S>>(map.bias, out.cols);
      finish(i);
    }
  });
}

}  // namespace

template <class S>
void run_block(Team team, const Block<S>& block, const Metric<S>& metric, const Batch<S>& batch,
               View<S> stream) {
  thread_local Scratch<S> narrow_memory, wide_memory;
  const Index rows = stream.rows, d = stream.cols, neurons = block.mlp_out.weight.rows;
  const auto nothing = [](Index) {};

  View<S> normed = narrow_memory.take(rows, d);
  normalize(team, stream, metric, block.attention_norm, normed);
  const View<S> projected = wide_memory.take(rows, block.attention_in.weight.cols);
  apply(team, normed, block.attention_in, projected, Write::kAssign, nothing);
  const View<S> mixed = narrow_memory.take(rows, block.heads.query_width());
  attend(team, batch, block.heads, block.attention_scale, projected, mixed);
  apply(team, mixed, block.attention_out, stream, Write::kAdd, nothing);

  normed = narrow_memory.take(rows, d);
  normalize(team, stream, metric, block.mlp_norm, normed);
  const View<S> hidden = wide_memory.take(rows, block.mlp_in.weight.cols);
  const View<S> active = hidden.middle_cols(0, neurons);
  apply(team, normed, block.mlp_in, hidden, Write::kAssign, [&](Index i) {
    activate<S>(block.activation, active.row(i));
    if (hidden.cols > neurons) active.row(i) *= hidden.middle_cols(neurons, neurons).row(i);
  });
  apply(team, active, block.mlp_out, stream, Write::kAdd, nothing);
}

template void run_block(Team, const Block<float>&, const Metric<float>&, const Batch<float>&,
                        View<float>);
template void run_block(Team, const Block<double>&, const Metric<double>&, const Batch<double>&,
                        View<double>);

}  // namespace varilens
