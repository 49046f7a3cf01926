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

// With v the centred row, the output is v·s·gain, where s = (vΦvᵀ/d + ε)^(−½).
template <class S>
void normalize_backward(Team team, Input<S> stream, const Metric<S>& metric, Affine<S> affine,
                        View<S> gradient) {
  const Index rows = stream.rows, d = stream.cols;
  const auto vector = [d](const S* data) { return Eigen::Map<const Row<S>>(data, d); };
  thread_local Scratch<S> normed_memory, measured_memory, pulled_memory;
  const View<S> normed = normed_memory.take(rows, d);  // v·s
  normalize(team, stream, metric, {}, normed);
  View<S> pulled = normed;  // v·s·Φ
  if (metric.factor.data) {
    const View<S> measured = measured_memory.take(rows, d);
    pulled = pulled_memory.take(rows, d);
    multiply(team, normed, metric.factor, measured, Write::kAssign, Shape::kLower);
    multiply(team, measured, metric.factor.transposed(), pulled);
  }
  each_run(team, rows, d, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      auto slope = gradient.row(i);
      // The overlap is s·vΦvᵀ/d, so s is the positive root of 1 = s·overlap + s²ε.
      const S mean = metric.mean_reader ? (stream.row(i) * vector(metric.mean_reader)).sum() : 0;
      const double overlap =
          metric.ones ? ((stream.row(i) - mean * vector(metric.ones)) * pulled.row(i)).mean()
                      : (stream.row(i) * pulled.row(i)).mean();
      const double scale = 2 / (overlap + std::sqrt(overlap * overlap + 4 * metric.epsilon));
      if (affine.gain) slope *= vector(affine.gain);
      slope = S(scale) * (slope - (slope * normed.row(i)).mean() * pulled.row(i));
      if (metric.ones) slope -= (slope * vector(metric.ones)).sum() * vector(metric.mean_reader);
    }
  });
}

template void normalize_backward(Team, Input<float>, const Metric<float>&, Affine<float>,
                                 View<float>);
template void normalize_backward(Team, Input<double>, const Metric<double>&, Affine<double>,
                                 View<double>);
template void normalize(Team, Input<float>, const Metric<float>&, Affine<float>, View<float>);
template void normalize(Team, Input<double>, const Metric<double>&, Affine<double>, View<double>);

}  // namespace varilens
