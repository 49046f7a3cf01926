#include "integer_products.h"

#include <vector>

#include "tiles.h"

namespace varilens {

using Pair = std::int32_t;   // two 16-bit integers
using Quad = std::uint32_t;  // four 8-bit integers: unsigned on the left, signed on the right

// The VNNI instructions are spelled out, because the rest of the build must run without them.
#if defined(__AVX512F__)
int fewest_bits() { return __builtin_cpu_supports("avx512vnni") ? 8 : 32; }

template <>
struct MultiplyAdd<Pair> {
  static void apply(Vector<Pair>& sum, Vector<Pair> a, Vector<Pair> b) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  }
};

template <>
struct MultiplyAdd<Quad> {
  static void apply(Vector<Quad>& sum, Vector<Quad> a, Vector<Quad> b) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  }
};
#elif defined(__AVX2__)
int fewest_bits() { return 16; }

template <>
struct MultiplyAdd<Pair> {
  static void apply(Vector<Pair>& sum, Vector<Pair> a, Vector<Pair> b) {
    sum += Vector<Pair>(_mm256_madd_epi16(__m256i(a), __m256i(b)));
  }
};
#else
int fewest_bits() { return 32; }
#endif

namespace {

constexpr Index kWide = kLanes<float>;
constexpr float kTiny = 1e-30f;

template <class Lane>
class Products : public IntegerProducts {
  static constexpr bool kBytes = std::is_same_v<Lane, Quad>;
  static constexpr int kPerLane = kBytes ? 4 : 2, kBits = 32 / kPerLane;
  static constexpr Lane kLeftOffset = kBytes ? 0x80808080 : 0;  // makes the left side unsigned
  using Small = std::conditional_t<kBytes, std::int8_t, std::int16_t>;
  using Smalls = typename VectorOf<Small, kWide * sizeof(Small)>::type;

  struct Operand {
    Scratch<Lane> memory;
    Row<float> units;
    Row<Lane> offsets;  // on the right: what kLeftOffset adds to each column's sums
  };

 public:
  explicit Products(int shares) : left_(shares), right_(shares) {}

  void set_transform(Team team, View<double> transform) override {
    const Index k = transform.cols, width = kPanelCols<Lane>, panels = ceil_div(k, width);
    const Index depth = ceil_div(k, kPerLane);
    Lane* data = transform_.memory.take(panels * depth * width);
    panels_ = {data, k, width, depth * width};
    transform_.units.setZero(panels * width);
    transform_.offsets.setZero(panels * width);
    team.each(panels, [&](Index panel) {
      const Index col = panel * width, cols = std::min(width, k - col);
      const View<double> exact = transform.middle_cols(col, cols);
      Scratch<float> memory;
      const View<float> columns = memory.take(k, cols);
      columns.matrix() = exact.matrix().cast<float>();
      Operand operand;
      const View<Lane> lanes = quantize_columns(columns, operand, 0);
      View<Lane>{data + panel * depth * width, depth, cols, width}.matrix() = lanes.matrix();
      transform_.offsets.segment(col, cols) = operand.offsets.head(cols);

      // Rounding changes a column's length, and the criterion feels that far more than a turn.
      // So choose the unit that makes the error perpendicular to the column.
      Row<double> length = Row<double>::Constant(cols, kTiny), overlap = length;
      for (Index i = 0; i < k; ++i) {
        for (Index j = 0; j < cols; ++j) {
          const double whole = Small(lanes(i / kPerLane, j) >> (i % kPerLane * kBits));
          length[j] += exact(i, j) * exact(i, j);
          overlap[j] += exact(i, j) * whole;
          exact(i, j) = whole;
        }
      }
      const Row<float> units = (length / overlap).cast<float>();
      transform_.units.segment(col, cols) = units;
      for (Index i = 0; i < k; ++i) exact.row(i) *= units.cast<double>();
    });
  }

  void rotate(Index share, View<const float> block, View<float> loadings) override {
    const View<Lane> left = quantize_rows(block, left_[share]);
    multiply<false>(left, left_[share], panels_, transform_, loadings);
  }

  void add_cross(Index share, View<const float> loadings, View<const float> gradient,
                 View<float> sum) override {
    const View<Lane> left = quantize_columns(loadings, left_[share], kLeftOffset);
    const View<Lane> right = quantize_columns(gradient, right_[share], 0);
    multiply<true>(left.transposed(), left_[share], Panels<Lane>::of_padded(right), right_[share],
                   sum);
  }

 private:
  // In 8 bits the largest entry sets the unit. In 16 the length does, so that by Cauchy–Schwarz
  // no dot product overflows 32 bits.
  static Vector<float> widen_extent(Vector<float> extent, Vector<float> values) {
    const Vector<float> squares = values * values;
    return kBytes ? (squares > extent ? squares : extent) : extent + squares;
  }
  static constexpr float kRange = kBytes ? 127 : 32700;

  // Adding 1.5·2^23 leaves the nearest integer, in two's complement, in the low bits.
  static Vector<Lane> rounded(Vector<float> values) {
    return Vector<Lane>(values + 12582912.f) & ((1 << kBits) - 1);
  }

  static View<Lane> quantize_columns(View<const float> matrix, Operand& operand, Lane offset) {
    const View<Lane> lanes = operand.memory.take(ceil_div(matrix.rows, kPerLane), matrix.cols);
    Row<float>& units = operand.units;
    units.setZero(whole_vectors<float>(matrix.cols));
    operand.offsets.setZero(units.size());
    float* extents = units.data();
    for (Index i = 0; i < matrix.rows; ++i) {
      for (Index j = 0; j < matrix.cols; j += kWide) {
        store(extents + j, widen_extent(load(extents + j), load(&matrix(i, j))));
      }
    }
    units = (units + kTiny).sqrt() / kRange;
    const Row<float> scales = units.inverse();
    for (Index i = 0; i < lanes.rows; ++i) {
      const Index count = std::min<Index>(kPerLane, matrix.rows - i * kPerLane);
      for (Index j = 0; j < matrix.cols; j += kWide) {
        Vector<Lane> packed = {};
        for (int n = 0; n < kPerLane && n < count; ++n) {
          packed |= rounded(load(&matrix(i * kPerLane + n, j)) * load(&scales[j])) << (n * kBits);
        }
        store(&lanes(i, j), packed ^ offset);
        if (offset == kLeftOffset) continue;
        Vector<Lane> sums = load(&operand.offsets[j]);
        MultiplyAdd<Lane>::apply(sums, kLeftOffset - Vector<Lane>{}, packed);
        store(&operand.offsets[j], sums);
      }
    }
    return lanes;
  }

  static View<Lane> quantize_rows(View<const float> matrix, Operand& operand) {
    const View<Lane> lanes = operand.memory.take(matrix.rows, ceil_div(matrix.cols, kPerLane));
    operand.units.resize(matrix.rows);
    for (Index i = 0; i < matrix.rows; ++i) {
      const auto squares = matrix.row(i).square();
      operand.units[i] = std::sqrt((kBytes ? squares.maxCoeff() : squares.sum()) + kTiny) / kRange;
      const float scale = 1 / operand.units[i];
      for (Index j = 0; j < matrix.cols; j += kWide) {
        const Vector<Lane> whole = rounded(load(&matrix(i, j)) * scale) ^ kLeftOffset;
        const Smalls smalls = __builtin_convertvector(whole, Smalls);
        std::memcpy(&lanes(i, j / kPerLane), &smalls, sizeof smalls);
      }
    }
    return lanes;
  }

  template <bool Add>
  static void multiply(View<const Lane> a, const Operand& left, const Panels<Lane>& b,
                       const Operand& right, View<float> c) {
    const float *by_row = left.units.data(), *by_col = right.units.data();
    const Lane* offsets = right.offsets.data();
    multiply_tiles(a, b, [=](Index i, Index j, Vector<Lane> sums) {
      const auto whole = Vector<std::int32_t>(kBytes ? sums - load(offsets + j) : sums);
      const Vector<float> part =
          __builtin_convertvector(whole, Vector<float>) * by_row[i] * load(by_col + j);
      float* to = c.data + i * c.row_stride + j;
      store(to, Add ? load(to) + part : part);
    });
  }

  Operand transform_;
  Panels<Lane> panels_{};
  std::vector<Operand> left_, right_;
};

}  // namespace

std::unique_ptr<IntegerProducts> integer_products(int bits, int shares) {
  if (bits == 8) return std::make_unique<Products<Quad>>(shares);
  if (bits == 16) return std::make_unique<Products<Pair>>(shares);
  return nullptr;
}

}  // namespace varilens
