#include "rounded_matrix.h"

#include "integer_operands.h"
#include "integer_products.h"

namespace varilens {
namespace {

template <class Lane>
class Rounded : public RoundedMatrix {
  using Ints = Integers<Lane>;
  static constexpr Index kTaskCols = 8 * kPanelCols<Lane>, kRunRows = 1536;

  // Some rows of the left operand, cut as one slab is.
  struct Chunk : Ints::Operand {
    View<const Lane> lanes;
  };

 public:
  template <class W>
  Rounded(Team team, View<const W> matrix)
      : RoundedMatrix(matrix.rows, matrix.cols),
        slabs_(ceil_div(rows, std::min<Index>(Ints::kLimit.depth, 1024))),
        depth_(whole_vectors<float>(ceil_div(rows, Index(slabs_.size())))) {
    slabs_.resize(ceil_div(rows, depth_));
    for (Index n = 0; n < Index(slabs_.size()); ++n) {
      Ints::set_slab(team, matrix.middle_rows(n * depth_, depth_of(n)), slabs_[n]);
    }
  }

  void multiply(Team team, View<const float> a, View<float> c, Write write) const override {
    team = team.sized_for(double(a.rows) * double(rows) * double(cols));
    // A run of rows at a time, so that the working memory does not grow with them.
    for (Index first = 0; first < a.rows; first += kRunRows) {
      const Index count = std::min(kRunRows, a.rows - first);
      multiply_run(team, a.middle_rows(first, count), c.middle_rows(first, count), write);
    }
  }

 private:
  Index depth_of(Index slab) const { return std::min(depth_, rows - slab * depth_); }

  void multiply_run(Team team, View<const float> a, View<float> c, Write write) const {
    const Index size = Ints::kBytes ? 192 : 96, count = ceil_div(a.rows, size);  // fit the L2 cache
    const Index slabs = Index(slabs_.size());
    // With few rows, the columns are shared out more finely, so that threads finish together.
    const Index width = count > team.threads ? kTaskCols : kTaskCols / 4;
    const Index tasks = ceil_div(cols, width);
    const auto rows_in = [&](auto matrix, Index chunk) {
      return matrix.middle_rows(chunk * size, std::min(size, a.rows - chunk * size));
    };
    thread_local std::vector<Chunk> memory;
    std::vector<Chunk>& chunks = memory;  // the other threads must see this thread's
    chunks.resize(std::max<size_t>(chunks.size(), count * slabs));
    team.each(count * slabs, [&](Index task) {
      const Index n = task % slabs;
      round_rows(rows_in(a, task / slabs).middle_cols(n * depth_, depth_of(n)), chunks[task]);
    });
    team.each(count * tasks, [&](Index task) {
      team.check();
      const Index chunk = task / tasks, col = task % tasks * width;
      for (Index n = 0; n < slabs; ++n) {
        const Chunk& left = chunks[chunk * slabs + n];
        const View<float> out = rows_in(c, chunk);
        const bool add = n || write == Write::kAdd;
        Ints::multiply_columns(
            left.lanes, left, slabs_[n].panels, slabs_[n], col, std::min(col + width, cols),
            [=](Index i, Index j, Vector<float> part) { store_within(out, i, j, add, part); });
      }
    });
  }

  static void round_rows(View<const float> rows, Chunk& chunk) {
    thread_local Scratch<float> memory;
    if (rows.col_stride != 1 || rows.cols % kFloats) {  // rounding reads whole vectors
      const View<float> padded = memory.take_zeros(rows.rows, rows.cols);
      for (Index i = 0; i < rows.rows; ++i) {
        for (Index j = 0; j < rows.cols; ++j) padded(i, j) = rows(i, j);
      }
      rows = padded;
    }
    chunk.lanes = Ints::quantize_rows(rows, chunk);
  }

  std::vector<typename Ints::Slab> slabs_;
  Index depth_;
};

template <class Lane>
std::shared_ptr<RoundedMatrix> rounded_as(Team team, const Weight& matrix) {
  using Result = std::shared_ptr<RoundedMatrix>;
  return std::visit(Cases{[&]<class W>(View<const W> view) -> Result {
                            return std::make_shared<Rounded<Lane>>(team, view);
                          },
                          [](RoundedView) -> Result { return nullptr; }},
                    matrix);
}

}  // namespace

std::shared_ptr<RoundedMatrix> round_matrix([[maybe_unused]] Team team,
                                            [[maybe_unused]] const Weight& matrix, int bits) {
  if (!has_integer_products(bits)) return nullptr;
#if defined(__AVX2__)
  if (bits == 16) return rounded_as<Pair>(team, matrix);
#endif
#if defined(__AVX2__) || defined(VARILENS_SDOT)
  if (bits == 8) return rounded_as<Quad>(team, matrix);
#endif
  return nullptr;
}

}  // namespace varilens
