#include "integer_products.h"

#include <vector>

#include "integer_lanes.h"
#include "product.h"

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

constexpr float kTiny = 1e-30f;
enum Side { kLeft, kRight };

template <class Lane>
class Products : public IntegerProducts {
  static constexpr bool kBytes = std::is_same_v<Lane, Quad>;
  static constexpr int kPerLane = kBytes ? 4 : 2, kBits = 32 / kPerLane;
  static constexpr Limits kLimit = kLimits<Lane>;
  static constexpr Lane kLeftOffsets = Lane(kLimit.left_offset) * 0x01010101;
  using Small = std::conditional_t<kBytes, std::int8_t, std::int16_t>;
  using Smalls = typename VectorOf<Small, kFloats * sizeof(Small)>::type;

  struct Operand {
    Scratch<Lane> memory;
    Row<float> units;
    Row<Lane> offsets;  // on the right: what kLeftOffsets adds to each column's sums
  };
  struct Slab : Operand {  // some rows of the transform
    Panels<Lane> panels;
  };

 public:
  explicit Products(int shares) : left_(shares), right_(shares) {}

  void set_transform(Team team, View<double> transform) override {
    slabs_.resize(ceil_div(transform.rows, kLimit.depth));
    for (Index n = 0, row = 0; row < transform.rows; ++n, row += kLimit.depth) {
      const Index rows = std::min(kLimit.depth, transform.rows - row);
      set_slab(team, transform.middle_rows(row, rows), slabs_[n]);
    }
  }

  void rotate(Index share, View<const float> block, View<float> loadings) override {
    for (Index n = 0, col = 0; col < block.cols; ++n, col += kLimit.depth) {
      const auto part = block.middle_cols(col, std::min(kLimit.depth, block.cols - col));
      const View<Lane> left = quantize_rows(part, left_[share]);
      const auto write = n ? multiply<Write::kAdd> : multiply<Write::kAssign>;
      write(left, left_[share], slabs_[n].panels, slabs_[n], loadings);
    }
  }

  void add_cross(Index share, View<const float> loadings, View<const float> gradient,
                 View<float> sum) override {
    const View<Lane> left = quantize_columns<kLeft>(loadings, left_[share]);
    const View<Lane> right = quantize_columns<kRight>(gradient, right_[share]);
    multiply<Write::kAdd>(left.transposed(), left_[share], Panels<Lane>::of_padded(right),
                          right_[share], sum);
  }

 private:
  static void set_slab(Team team, View<double> transform, Slab& slab) {
    const Index k = transform.rows, width = kPanelCols<Lane>;
    const Index panels = ceil_div(transform.cols, width), depth = ceil_div(k, kPerLane);
    Lane* data = slab.memory.take(panels * depth * width);
    slab.panels = {data, transform.cols, width, depth * width};
    slab.units.setZero(panels * width);
    slab.offsets.setZero(panels * width);
    team.each(panels, [&](Index panel) {
      const Index col = panel * width, cols = std::min(width, transform.cols - col);
      const View<double> exact = transform.middle_cols(col, cols);
      Scratch<float> memory;
      const View<float> columns = memory.take(k, cols);
      columns.matrix() = exact.matrix().cast<float>();
      Operand operand;
      const View<Lane> lanes = quantize_columns<kRight>(columns, operand);
      View<Lane>{data + panel * depth * width, depth, cols, width}.matrix() = lanes.matrix();
      slab.offsets.segment(col, cols) = operand.offsets.head(cols);

      // The criterion is far more sensitive to an error in a column's length than in its direction.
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
      slab.units.segment(col, cols) = units;
      for (Index i = 0; i < k; ++i) exact.row(i) *= units.cast<double>();
    });
  }

  static int half_of(Index entry) { return kLimit.halved ? int(entry / 2 % 2) : 0; }

  // The finest unit within the limits, from a vector's largest square and its sum of squares.
  template <Side side>
  static float unit_for(float largest, float total) {
    const float entry = side == kLeft ? kLimit.left_entry : kLimit.right_entry;
    return std::max(std::sqrt(largest + kTiny) / entry, std::sqrt(total + kTiny) / kLimit.length);
  }

  // Adding 1.5·2^23 leaves the nearest integer, in two's complement, in the low bits.
  template <Side side>
  static Vector<Lane> rounded(Vector<float> values) {
    constexpr float bias = 12582912.f + (side == kLeft ? kLimit.left_offset : 0);
    return Vector<Lane>(values + bias) & ((1 << kBits) - 1);
  }

  template <Side side>
  static View<Lane> quantize_columns(View<const float> matrix, Operand& operand) {
    const View<Lane> lanes = operand.memory.take(ceil_div(matrix.rows, kPerLane), matrix.cols);
    const Index padded = whole_vectors<float>(matrix.cols);
    Row<float> largest = Row<float>::Zero(padded), totals[2] = {largest, largest};
    for (Index i = 0; i < matrix.rows; ++i) {
      const auto squares = matrix.middle_cols(0, padded).row(i).square();
      if (kLimit.left_entry != kNoLimit) largest = largest.max(squares);
      if (kLimit.length != kNoLimit) totals[half_of(i)] += squares;
    }
    operand.units = largest.binaryExpr(totals[0].max(totals[1]), &unit_for<side>);
    operand.offsets.setZero(padded);
    const Row<float> scales = operand.units.inverse();
    for (Index i = 0; i < lanes.rows; ++i) {
      const Index count = std::min<Index>(kPerLane, matrix.rows - i * kPerLane);
      for (Index j = 0; j < matrix.cols; j += kFloats) {
        Vector<Lane> packed = {};
        for (int n = 0; n < kPerLane && n < count; ++n) {
          const Vector<float> values = load(&matrix(i * kPerLane + n, j)) * load(&scales[j]);
          packed |= rounded<side>(values) << (n * kBits);
        }
        store(&lanes(i, j), packed);
        if (side == kLeft || kLeftOffsets == 0) continue;
        Vector<Lane> sums = load(&operand.offsets[j]);
        MultiplyAdd<Lane>::apply(sums, kLeftOffsets - Vector<Lane>{}, packed);
        store(&operand.offsets[j], sums);
      }
    }
    return lanes;
  }

  static View<Lane> quantize_rows(View<const float> matrix, Operand& operand) {
    const View<Lane> lanes = operand.memory.take(matrix.rows, ceil_div(matrix.cols, kPerLane));
    operand.units.resize(matrix.rows);
    const Row<float> halves =
        Row<float>::NullaryExpr(matrix.cols, [](Index j) { return float(half_of(j)); });
    for (Index i = 0; i < matrix.rows; ++i) {
      const auto squares = matrix.row(i).square();
      const float total = kLimit.length == kNoLimit ? 0 : squares.sum();
      const float second = kLimit.halved ? (squares * halves).sum() : 0;
      operand.units[i] = unit_for<kLeft>(kLimit.left_entry == kNoLimit ? 0 : squares.maxCoeff(),
                                         std::max(total - second, second));
      const float scale = 1 / operand.units[i];
      for (Index j = 0; j < matrix.cols; j += kFloats) {
        const Vector<Lane> whole = rounded<kLeft>(load(&matrix(i, j)) * scale);
        const Smalls smalls = __builtin_convertvector(whole, Smalls);
        std::memcpy(&lanes(i, j / kPerLane), &smalls, sizeof smalls);
      }
    }
    return lanes;
  }

  template <Write write>
  static void multiply(View<const Lane> a, const Operand& left, const Panels<Lane>& b,
                       const Operand& right, View<float> c) {
    const float *by_row = left.units.data(), *by_col = right.units.data();
    const Lane* offsets = right.offsets.data();
    multiply_tiles(a, b, [=](Index i, Index j, Vector<Lane> sums) {
      const Vector<Pair> whole = dot_products<Lane>(sums, load(offsets + j));
      const Vector<float> part =
          __builtin_convertvector(whole, Vector<float>) * by_row[i] * load(by_col + j);
      float* to = c.data + i * c.row_stride + j;
      // A wide sum outgrows the L2 cache, so ask now for what the next tile will add to.
      __builtin_prefetch(to + kTileRows * c.row_stride, 1, 2);
      store(to, write == Write::kAdd ? load(to) + part : part);
    });
  }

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
