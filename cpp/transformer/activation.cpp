#include "activation.h"

#include <array>
#include <cmath>

namespace varilens {
namespace {

// The Gaussian tail Q(x) is exp(−x²/2) times a factor that is nearly a polynomial in
// u = 2/(1 + x/3) − 1, because it falls as 1/x. Unlike std::erfc, a polynomial runs in vectors.
template <class S>
class GaussianTail {
 public:
  static constexpr int kTerms = sizeof(S) == 4 ? 10 : 24;

  // Chebyshev interpolation.
  GaussianTail() {
    for (int degree = 0; degree < kTerms; ++degree) {
      long double sum = 0;
      for (int node = 0; node < kTerms; ++node) {
        const long double angle = std::acos(-1.0L) * (node + 0.5L) / kTerms;
        const long double x = 3 * (2 / (kMiddle + kRadius * std::cos(angle) + 1) - 1);
        sum += std::erfc(x / std::sqrt(2.0L)) / 2 * std::exp(x * x / 2) * std::cos(degree * angle);
      }
      terms_[degree] = S(sum * (degree ? 2 : 1) / kTerms);
    }
  }

  // For x from 0 to kReach.
  S factor(S x) const {
    const S u = (2 / (1 + x / 3) - 1 - S(kMiddle)) / S(kRadius);
    S next = 0, after_next = 0;
#pragma GCC unroll 24
    for (int degree = kTerms - 1; degree > 0; --degree) {
      const S current = terms_[degree] - after_next + 2 * u * next;
      after_next = next;
      next = current;
    }
    return terms_[0] - after_next + u * next;
  }

  static constexpr S kReach = 9;  // the tail beyond it is under 10⁻¹⁸

 private:
  static constexpr double kMiddle = 0.25, kRadius = 0.75;  // of u, over that range
  std::array<S, kTerms> terms_;
};

// x·Φ(x), which is max(x, 0) − |x|·Q(|x|).
template <class S>
void gelu(Eigen::Map<Row<S>> x) {
  static const GaussianTail<S> shared;
  const GaussianTail<S> tail = shared;
  constexpr Index kRun = 256;
  for (Index first = 0; first < x.size(); first += kRun) {
    auto run = x.segment(first, std::min(kRun, x.size() - first));
    using Run = Eigen::Array<S, 1, Eigen::Dynamic, Eigen::RowMajor, 1, kRun>;
    const Run size = run.abs().min(tail.kReach);
    Run factors(size.size());
#pragma omp simd
    for (Index j = 0; j < size.size(); ++j) factors.data()[j] = tail.factor(size.data()[j]);
    run = run.max(S(0)) - size * factors * (size.square() * S(-0.5)).exp();
  }
}

}  // namespace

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
      gelu(x);
      break;
    case Activation::kSilu:
      x /= 1 + (-x).min(kLargest).max(-kLargest).exp();
      break;
    case Activation::kRelu:
      x = x.max(S(0));
  }
}

template void activate(Activation, Eigen::Map<Row<float>>);
template void activate(Activation, Eigen::Map<Row<double>>);

}  // namespace varilens
