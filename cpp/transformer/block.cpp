#include "block.h"

#include <cmath>
#include <span>

#include "product.h"

namespace varilens {
namespace {

// RMSNorm of each run of as many coordinates as the gain has.
template <class S>
void normalize_runs(View<S> row, View<const S> gain, double epsilon) {
  for (Index first = 0; gain.data && first < row.cols; first += gain.cols) {
    auto run = row.middle_cols(first, gain.cols).row(0);
    run *= gain.row(0) * S(1 / std::sqrt(double(run.square().mean()) + epsilon));
  }
}

// Applies linear maps side by side, then calls finish(row) on each row while it is still in cache.
template <class S, class Finish>
void apply(Team team, Input<S> in, std::span<const Linear<S>> maps, View<S> out, Write write,
           const Finish& finish) {
  const auto each_map = [&](const auto& body) {
    Index first = 0;
    for (const Linear<S>& map : maps) {
      body(map, out.middle_cols(first, cols_of(map.weight)));
      first += cols_of(map.weight);
    }
  };
  each_map([&](const Linear<S>& map, View<S> part) {
    multiply_weight(team, in, map.weight, part, write);
  });
  each_run(team, out.rows, out.cols, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      each_map([&](const Linear<S>& map, View<S> part) {
        if (map.bias) part.row(i) += Eigen::Map<const Row<S>>(map.bias, part.cols);
      });
      finish(out.middle_rows(i, 1));
    }
  });
}

// What a sublayer reads from the stream. It lasts until this is next called.
template <class S, class Finish>
View<S> read_stream(Team team, const Sublayer<S>& sublayer, const Metric<S>& metric, View<S> stream,
                    const Finish& finish) {
  thread_local Scratch<S> normed_memory, wide_memory;
  View<S> in = stream;
  if (sublayer.norm) {
    in = normed_memory.take(stream.rows, stream.cols);
    normalize(team, stream, metric, *sublayer.norm, in);
  }
  const View<S> out = wide_memory.take(stream.rows, sublayer.read_width());
  apply<S>(team, in, sublayer.reads, out, Write::kAssign, finish);
  return out;
}

template <class S>
void write_stream(Team team, const Sublayer<S>& sublayer, View<const S> after_turn, double epsilon,
                  Input<S> in, View<S> stream) {
  const std::span write(&sublayer.write, 1);
  if (!sublayer.after_gain.data) return apply<S>(team, in, write, stream, Write::kAdd, [](auto) {});
  thread_local Scratch<S> memory;
  const View<S> written = memory.take(stream.rows, stream.cols);
  apply<S>(team, in, write, written, Write::kAssign,
           [&](View<S> row) { normalize_runs(row, sublayer.after_gain, epsilon); });
  if (after_turn.data) return multiply(team, written, after_turn, stream, Write::kAdd);
  stream.matrix() += written.matrix();
}

}  // namespace

template <class S>
void run_block(Team team, const Block<S>& block, const Settings<S>& settings,
               const Metric<S>& metric, const Batch<S>& batch, View<S> stream) {
  const Index queries = settings.attention.query_width(), keys = settings.attention.key_width();
  const Index neurons = rows_of(block.mlp.write.weight);
  const auto write = [&](const Sublayer<S>& sublayer, View<S> in) {
    write_stream(team, sublayer, settings.after_turn, metric.epsilon, in, stream);
  };

  const View<S> projected = read_stream(team, block.attention, metric, stream, [&](View<S> row) {
    normalize_runs(row.middle_cols(0, queries), block.query_gain, metric.epsilon);
    normalize_runs(row.middle_cols(queries, keys), block.key_gain, metric.epsilon);
  });
  thread_local Scratch<S> memory;
  const View<S> mixed = memory.take(stream.rows, queries);
  attend(team, batch, settings.attention, projected, mixed);
  if (!settings.parallel) write(block.attention, mixed);

  const View<S> hidden = read_stream(team, block.mlp, metric, stream, [&](View<S> row) {
    auto active = row.middle_cols(0, neurons).row(0);
    activate<S>(settings.activation, active);
    if (row.cols > neurons) active *= row.middle_cols(neurons, neurons).row(0);
  });
  if (settings.parallel) write(block.attention, mixed);
  write(block.mlp, hidden.middle_cols(0, neurons));
}

template void run_block(Team, const Block<float>&, const Settings<float>&, const Metric<float>&,
                        const Batch<float>&, View<float>);
template void run_block(Team, const Block<double>&, const Settings<double>&, const Metric<double>&,
                        const Batch<double>&, View<double>);

}  // namespace varilens
