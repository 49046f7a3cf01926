#include "arrays.h"
#include "transformer/block.h"

namespace varilens {
namespace {

// Tuples mirror the structs of the same names, field for field. They keep their arrays alive.

template <class S>
Metric<S> metric_of(const py::tuple& fields, Index d) {
  Metric<S> metric{optional_vector<S>(fields[0], d),
                   optional_vector<S>(fields[1], d),
                   {},
                   fields[3].cast<double>()};
  require(!metric.mean_reader == !metric.ones, "centring needs both of its vectors");
  if (!fields[2].is_none()) metric.factor = strided_view<const S>(fields[2], d, d);
  return metric;
}

template <class S>
Affine<S> affine_of(const py::tuple& fields, Index d) {
  return {optional_vector<S>(fields[0], d), optional_vector<S>(fields[1], d)};
}

template <class S>
Linear<S> linear_of(const py::tuple& fields, Index rows, Index cols) {
  const auto weight = strided_view<const S>(fields[0], rows, cols);
  return {weight, optional_vector<S>(fields[1], weight.cols)};
}

template <class S>
Block<S> block_of(const py::tuple& fields, Heads heads, double scale, int activation, Index d) {
  for (const Index count : {heads.queries, heads.groups, heads.size}) {
    require(count > 0 && count < 1 << 16, "the heads' counts and size are out of range");
  }
  require(heads.queries % heads.groups == 0, "query heads must divide into groups");
  require(activation >= 0 && activation <= int(Activation::kRelu), "unknown activation");
  const Block<S> block{affine_of<S>(fields[0], d),
                       linear_of<S>(fields[1], d, heads.query_width() + heads.cache_width()),
                       linear_of<S>(fields[2], heads.query_width(), d),
                       affine_of<S>(fields[3], d),
                       linear_of<S>(fields[4], d, kAny),
                       linear_of<S>(fields[5], kAny, d),
                       heads,
                       scale,
                       Activation(activation)};
  const Index wide = block.mlp_in.weight.cols, neurons = block.mlp_out.weight.rows;
  require(wide == neurons || wide == 2 * neurons, "the MLP's two maps do not match");
  return block;
}

// Each sequence is (count, past, cache or None).
template <class S>
Batch<S> batch_of(const py::tuple& sequences, py::handle rotary, Heads heads, Index rows) {
  Batch<S> batch;
  if (!rotary.is_none()) batch.rotary = row_view<const S>(rotary, rows, heads.size);
  Index first = 0;
  for (const py::handle item : sequences) {
    const auto fields = item.cast<py::tuple>();
    Sequence<S> sequence{first, fields[0].cast<int>(), fields[1].cast<int>(), {}};
    if (!fields[2].is_none()) sequence.cache = row_view<S>(fields[2], kAny, heads.cache_width());
    const Index room = sequence.cache.data ? sequence.cache.rows : sequence.count;
    require(sequence.count > 0 && sequence.past >= 0 && sequence.past + sequence.count <= room,
            "a sequence does not fit its cache");
    batch.sequences.push_back(sequence);
    first += sequence.count;
  }
  require(first == rows, "the sequences do not cover the stream");
  return batch;
}

void run_block_on(py::handle stream, const py::tuple& block, const py::tuple& metric,
                  const py::tuple& sequences, py::handle rotary, Index queries, Index groups,
                  Index size, double scale, int activation, int threads) {
  with_precision(stream, [&]<class S>(S) {
    const auto rows = row_view<S>(stream);
    const auto weights = block_of<S>(block, {queries, groups, size}, scale, activation, rows.cols);
    const auto measure = metric_of<S>(metric, rows.cols);
    const auto batch = batch_of<S>(sequences, rotary, weights.heads, rows.rows);
    Call(threads).run([&](Team team) { run_block(team, weights, measure, batch, rows); });
  });
}

py::array normalized(py::handle stream, const py::tuple& metric, const py::tuple& affine,
                     int threads) {
  return with_precision(stream, [&]<class S>(S) -> py::array {
    const auto rows = row_view<const S>(stream);
    const auto measure = metric_of<S>(metric, rows.cols);
    const auto scaling = affine_of<S>(affine, rows.cols);
    py::array_t<S> result({rows.rows, rows.cols});
    const auto out = row_view<S>(result);
    Call(threads).run([&](Team team) { normalize(team, rows, measure, scaling, out); });
    return result;
  });
}

}  // namespace

void bind_transformer(py::module_& module) {
  module.def("run_block", &run_block_on);
  module.def("normalize", &normalized);
}

}  // namespace varilens
