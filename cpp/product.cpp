#include "product.h"

namespace varilens {
namespace {

constexpr Index kDepth = 1024;     // rows of a panel that fit in the L2 cache beside the rest
constexpr Index kTaskRows = 1536;  // enough to pay for packing a panel
constexpr Index kFewRows = 8;      // with so few rows, packing costs more than it saves

template <class S>
void pack_panel(View<const S> b, S* panel) {
  const View<S> to{panel, b.rows, b.cols, kPanelCols<S>};
  if (b.cols < kPanelCols<S>) std::fill_n(panel, b.rows * kPanelCols<S>, S(0));
  if (b.col_stride == 1) {
    to.matrix() = b.matrix();
    return;
  }
  constexpr Index line = 16;
  for (Index first = 0; first < b.rows; first += line) {
    const Index last = std::min(first + line, b.rows);
    for (Index j = 0; j < b.cols; ++j) {
      for (Index i = first; i < last; ++i) panel[i * kPanelCols<S> + j] = b(i, j);
    }
  }
}

// Dot products of contiguous rows of a with contiguous columns of b, read where they lie.
// This is generation's kernel, and runs at the speed of memory.
template <class S>
void multiply_few_rows(View<const S> a, View<const S> b, View<S> c, Write write, Shape shape) {
  constexpr int group = 4;
  for (Index col = 0; col < b.cols; col += group) {
    const S* columns[group];
    for (int j = 0; j < group; ++j) columns[j] = &b(0, std::min(col + j, b.cols - 1));
    for (Index i = 0; i < a.rows; ++i) {
      const S* row = &a(i, 0);
      Vector<S> sums[group] = {};
      Index k = shape == Shape::kLower ? col / kLanes<S> * kLanes<S> : 0;
      for (; k + kLanes<S> <= a.cols; k += kLanes<S>) {
        for (int j = 0; j < group; ++j) sums[j] += load(row + k) * load(columns[j] + k);
      }
      for (int j = 0; j < group && col + j < b.cols; ++j) {
        S sum = sum_lanes<S>(sums[j]);
        for (Index rest = k; rest < a.cols; ++rest) sum += row[rest] * columns[j][rest];
        c(i, col + j) = write == Write::kAdd ? c(i, col + j) + sum : sum;
      }
    }
  }
}

template <class S>
void multiply_packing(View<const S> a, View<const S> b, View<S> c, Write write) {
  thread_local Scratch<S> memory;
  for (Index k = 0; k < a.cols; k += kDepth) {
    const Index depth = std::min(kDepth, a.cols - k);
    multiply(a.middle_cols(k, depth), pack(Team{}, b.middle_rows(k, depth), memory), c,
             k ? Write::kAdd : write);
  }
}

}  // namespace

template <class S>
Panels<S> pack(Team team, Input<S> b, Scratch<S>& memory) {
  const Index panels = ceil_div(b.cols, kPanelCols<S>), size = b.rows * kPanelCols<S>;
  S* data = memory.take(panels * size);
  team.sized_for(double(panels * size)).each(panels, [&](Index panel) {
    const Index col = panel * kPanelCols<S>;
    pack_panel(b.middle_cols(col, std::min(kPanelCols<S>, b.cols - col)), data + panel * size);
  });
  return {data, b.cols, kPanelCols<S>, size};
}

template <class S>
void multiply(Input<S> a, const Panels<S>& b, View<S> c, Write write) {
  for (Index k = 0; k < a.cols; k += kDepth) {
    const bool add = k || write == Write::kAdd;
    multiply_tiles(a.middle_cols(k, std::min(kDepth, a.cols - k)), b.from_row(k),
                   [=](Index i, Index j, Vector<S> sums) {
                     S* to = c.data + i * c.row_stride + j;
                     if (j + kLanes<S> <= c.cols) return store(to, add ? load(to) + sums : sums);
                     S edge[kLanes<S>];
                     store(edge, sums);
                     for (Index n = 0; n < c.cols - j; ++n) to[n] = add ? to[n] + edge[n] : edge[n];
                   });
  }
}

template <class S>
void multiply(Team team, Input<S> a, Input<S> b, View<S> c, Write write, Shape shape) {
  if (a.cols == 0) {
    if (write == Write::kAssign) c.matrix().setZero();
    return;
  }
  const double work = double(a.rows) * double(a.cols) * double(b.cols);
  const bool few = a.rows <= kFewRows && a.col_stride == 1 && b.row_stride == 1;
  const Index width = few ? 128 : kPanelCols<S>;
  const Index panels = ceil_div(b.cols, width), chunks = ceil_div(a.rows, kTaskRows);
  team.sized_for(work).each(panels * chunks, [&](Index task) {
    if (work > Team::kGrain) team.check();
    const Index chunk = task / panels, row = a.rows * chunk / chunks, col = task % panels * width;
    const Index rows = a.rows * (chunk + 1) / chunks - row, cols = std::min(width, b.cols - col);
    const Index skip = shape == Shape::kLower ? col : 0;
    const auto left = a.middle_rows(row, rows).middle_cols(skip, a.cols - skip);
    const auto right = b.middle_cols(col, cols).middle_rows(skip, b.rows - skip);
    const auto out = c.middle_rows(row, rows).middle_cols(col, cols);
    few ? multiply_few_rows(left, right, out, write, shape)
        : multiply_packing(left, right, out, write);
  });
}

#define VARILENS_PRODUCTS(S)                                                  \
  template void multiply<S>(Team, Input<S>, Input<S>, View<S>, Write, Shape); \
  template void multiply<S>(Input<S>, const Panels<S>&, View<S>, Write);      \
  template Panels<S> pack<S>(Team, Input<S>, Scratch<S>&);
VARILENS_PRODUCTS(float)
VARILENS_PRODUCTS(double)

}  // namespace varilens
