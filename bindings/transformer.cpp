#include "arrays.h"
#include "transformer/block.h"

namespace varilens {
namespace {

// Reads Python's Metric, Affine, Linear and Block into the structs of the same names, by field
// name. The structs only point into the arrays, so this keeps each field alive while it lasts.
class Fields {
 public:
  py::handle operator()(py::handle object, const char* name) {
    return kept_.emplace_back(object.attr(name));
  }

 private:
  std::vector<py::object> kept_;
};

template <class S>
Metric<S> metric_of(Fields& field, py::handle given, Index d) {
  Metric<S> metric{optional_vector<S>(field(given, "mean_reader"), d),
                   optional_vector<S>(field(given, "ones"), d),
                   {},
                   field(given, "epsilon").cast<double>()};
  require(!metric.mean_reader == !metric.ones, "centring needs both of its vectors");
  const py::handle factor = field(given, "factor");
  if (!factor.is_none()) metric.factor = strided_view<const S>(factor, d, d);
  return metric;
}

template <class S>
Affine<S> affine_of(Fields& field, py::handle given, Index d) {
  return {optional_vector<S>(field(given, "gain"), d), optional_vector<S>(field(given, "bias"), d)};
}

template <class S>
Linear<S> linear_of(Fields& field, py::handle given, Index rows, Index cols) {
  const auto weight = strided_view<const S>(field(given, "weight"), rows, cols);
  return {weight, optional_vector<S>(field(given, "bias"), weight.cols)};
}

template <class S>
Block<S> block_of(Fields& field, py::handle given, Heads heads, double scale, int activation,
                  Index d) {
  for (const Index count : {heads.queries, heads.groups, heads.size}) {
    require(count > 0 && count < 1 << 16, "the heads' counts and size are out of range");
  }
  require(heads.queries % heads.groups == 0, "query heads must divide into groups");
  require(activation >= 0 && activation <= int(Activation::kRelu), "unknown activation");
  const Block<S> block{affine_of<S>(field, field(given, "attention_norm"), d),
                       linear_of<S>(field, field(given, "attention_in"), d,
                                    heads.query_width() + heads.cache_width()),
                       linear_of<S>(field, field(given, "attention_out"), heads.query_width(), d),
                       affine_of<S>(field, field(given, "mlp_norm"), d),
                       linear_of<S>(field, field(given, "mlp_in"), d, kAny),
                       linear_of<S>(field, field(given, "mlp_out"), kAny, d),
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
    require(py::isinstance<py::tuple>(item), "a sequence must be a tuple");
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

void run_block_on(py::handle stream, py::handle block, py::handle metric,
                  const py::tuple& sequences, py::handle rotary, Index queries, Index groups,
                  Index size, double scale, int activation, int threads) {
  with_precision(stream, [&]<class S>(S) {
    const auto rows = row_view<S>(stream);
    Fields field;
    const auto weights =
        block_of<S>(field, block, {queries, groups, size}, scale, activation, rows.cols);
    const auto measure = metric_of<S>(field, metric, rows.cols);
    const auto batch = batch_of<S>(sequences, rotary, weights.heads, rows.rows);
    Call(threads).run([&](Team team) { run_block(team, weights, measure, batch, rows); });
  });
}

py::array normalized(py::handle stream, py::handle metric, py::handle affine, int threads) {
  return with_precision(stream, [&]<class S>(S) -> py::array {
    const auto rows = row_view<const S>(stream);
    Fields field;
    const auto measure = metric_of<S>(field, metric, rows.cols);
    const auto scaling = affine_of<S>(field, affine, rows.cols);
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
