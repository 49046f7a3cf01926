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

// Calls body(run, |run|, Q(|run|) over its exponential, that exponential) on short runs of x.
template <class S, class Body>
void with_gaussian_tails(Eigen::Map<Row<S>> x, const Body& body) {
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
    body(run, size, factors, (size.square() * S(-0.5)).exp());
  }
}

// 1/sigmoid(−u). The sigmoid is flat beyond 60, and subnormals are slow.
template <class Values>
auto one_plus_exp(const Values& u) {
  using S = typename Values::Scalar;
  return 1 + u.min(S(60)).max(S(-60)).exp();
}

// x(1 + tanh u)/2 = x·sigmoid(2u), where 2u = kGeluSlope·x(1 + kGeluCubic·x²).
const double kGeluSlope = 2 * std::sqrt(2 / M_PI), kGeluCubic = 0.044715;

}  // namespace

template <class S>
void activate(Activation activation, Eigen::Map<Row<S>> x) {
  switch (activation) {
    case Activation::kGeluTanh:
      x /= one_plus_exp(S(-kGeluSlope) * x * (1 + S(kGeluCubic) * x.square()));
      break;
    case Activation::kGelu:  // x·Φ(x), which is max(x, 0) − |x|·Q(|x|)
      with_gaussian_tails(x, [](auto& run, auto& size, auto& factors, const auto& bell) {
        run = run.max(S(0)) - size * factors * bell;
      });
      break;
    case Activation::kSilu:
      x /= one_plus_exp(-x);
      break;
    case Activation::kRelu:
      x = x.max(S(0));
  }
}

template <class S>
void differentiate(Activation activation, Eigen::Map<Row<S>> x) {
  thread_local Row<S> sigmoid;
  switch (activation) {
    case Activation::kGeluTanh:
      sigmoid = one_plus_exp(S(-kGeluSlope) * x * (1 + S(kGeluCubic) * x.square())).inverse();
      x = sigmoid * (1 + (1 - sigmoid) * S(kGeluSlope) * x * (1 + S(3 * kGeluCubic) * x.square()));
      break;
    case Activation::kGelu:  // Φ(x) + x·φ(x), and the same at −x sum to 1
      with_gaussian_tails(x, [](auto& run, auto& size, auto& factors, const auto& bell) {
        run = S(0.5) + run.sign() * (S(0.5) + (size / S(std::sqrt(2 * M_PI)) - factors) * bell);
      });
      break;
    case Activation::kSilu:
      sigmoid = one_plus_exp(-x).inverse();
      x = sigmoid * (1 + (1 - sigmoid) * x);
      break;
    case Activation::kRelu:
      x = x.sign().max(S(0));
  }
}

template void differentiate(Activation, Eigen::Map<Row<float>>);
template void differentiate(Activation, Eigen::Map<Row<double>>);
template void activate(Activation, Eigen::Map<Row<float>>);
template void activate(Activation, Eigen::Map<Row<double>>);

}  // namespace varilens
