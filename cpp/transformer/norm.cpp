#include "norm.h"

#include <cmath>

#include "product.h"

namespace varilens {

template <class S>
void normalize(Team team, Input<S> stream, const Metric<S>& metric, Affine<S> affine, View<S> out) {
  const Index rows = stream.rows, d = stream.cols;
  const auto vector = [d](const S* data) { return Eigen::Map<const Row<S>>(data, d); };
  const auto centre = [&](Index i) {
    if (!metric.mean_reader) return void(out.row(i) = stream.row(i));
    const S mean = (stream.row(i) * vector(metric.mean_reader)).sum();
    out.row(i) = stream.row(i) - mean * vector(metric.ones);
  };
  const auto rescale = [&](Index i, View<const S> measured) {
    const double variance = double(measured.row(i).square().sum()) / double(d);
    out.row(i) *= S(1 / std::sqrt(variance + metric.epsilon));
    if (affine.gain) out.row(i) *= vector(affine.gain);
    if (affine.bias) out.row(i) += vector(affine.bias);
  };
  const auto each_row = [&](const auto& body) {
    each_run(team, rows, d, [&](Index first, Index count) {
      for (Index i = first; i < first + count; ++i) body(i);
    });
  };

  if (!metric.factor.data) {
    return each_row([&](Index i) {
      centre(i);
      rescale(i, out);
    });
  }
  thread_local Scratch<S> memory;
  const View<S> measured = memory.take(rows, d);
  each_row(centre);
  multiply(team, out, metric.factor, measured, Write::kAssign, Shape::kLower);
  each_row([&](Index i) { rescale(i, measured); });
}

template void normalize(Team, Input<float>, const Metric<float>&, Affine<float>, View<float>);
template void normalize(Team, Input<double>, const Metric<double>&, Affine<double>, View<double>);

}  // namespace varilens
