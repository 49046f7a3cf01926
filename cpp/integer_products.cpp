#include "integer_products.h"

#include <vector>

#include "integer_operands.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace varilens {

bool has_integer_products([[maybe_unused]] int bits) {
#if defined(__AVX512F__)
  return (bits == 8 || bits == 16) && __builtin_cpu_supports("avx512vnni");
#elif defined(__AVX2__)
  return bits == 8 || bits == 16;
#elif defined(__ARM_FEATURE_DOTPROD)
  return bits == 8;  // NEON multiplies 16-bit integers no faster than floats
#elif defined(VARILENS_SDOT)
  return bits == 8 && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
#else
  return false;
#endif
}

namespace {

template <class Lane>
class Products : public IntegerProducts {
  using Ints = Integers<Lane>;
  using Operand = typename Ints::Operand;
  using Slab = typename Ints::Slab;
  static constexpr Limits kLimit = Ints::kLimit;

 public:
  explicit Products(int shares) : left_(shares), right_(shares) {}

  void set_transform(Team team, View<double> transform) override {
    slabs_.resize(ceil_div(transform.rows, kLimit.depth));
    for (Index n = 0, row = 0; row < transform.rows; ++n, row += kLimit.depth) {
      const Index rows = std::min(kLimit.depth, transform.rows - row);
      Ints::set_slab(team, transform.middle_rows(row, rows), slabs_[n]);
    }
  }

  void rotate(Index share, View<const float> block, View<float> loadings) override {
    for (Index n = 0, col = 0; col < block.cols; ++n, col += kLimit.depth) {
      const auto part = block.middle_cols(col, std::min(kLimit.depth, block.cols - col));
      const View<Lane> left = Ints::quantize_rows(part, left_[share]);
      const auto write =
          n ? Ints::template multiply<Write::kAdd> : Ints::template multiply<Write::kAssign>;
      write(left, left_[share], slabs_[n].panels, slabs_[n], loadings);
    }
  }

  void add_cross(Index share, View<const float> loadings, View<const float> gradient,
                 View<float> sum) override {
    const View<Lane> left = Ints::template quantize_columns<Ints::kLeft>(loadings, left_[share]);
    const View<Lane> right = Ints::template quantize_columns<Ints::kRight>(gradient, right_[share]);
    Ints::template multiply<Write::kAdd>(left.transposed(), left_[share],
                                         Panels<Lane>::of_padded(right), right_[share], sum);
  }

 private:
  std::vector<Slab> slabs_;
  std::vector<Operand> left_, right_;
};

}  // namespace

std::unique_ptr<IntegerProducts> integer_products(int bits, [[maybe_unused]] int shares) {
  if (!has_integer_products(bits)) return nullptr;
#if defined(__AVX2__)
  if (bits == 16) return std::make_unique<Products<Pair>>(shares);
#endif
#if defined(__AVX2__) || defined(VARILENS_SDOT)
  if (bits == 8) return std::make_unique<Products<Quad>>(shares);
#endif
  return nullptr;
}

}  // namespace varilens
