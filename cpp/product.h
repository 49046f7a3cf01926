// Matrix products. Inputs may have any strides; an output has col_stride 1 and overlaps no input.
#pragma once

#include "narrow.h"
#include "parallel.h"
#include "tiles.h"

namespace varilens {

enum class Write { kAssign, kAdd };

// kLower promises that b is zero above its diagonal, which halves the work.
enum class Shape { kFull, kLower };

// Writes or adds a vector at (i, j), but for any of it that lies beyond the last column.
template <class S>
[[gnu::always_inline]] inline void store_within(View<S> c, Index i, Index j, bool add,
                                                Vector<S> values) {
  S* to = c.data + i * c.row_stride + j;
  if (j + kLanes<S> <= c.cols) return store(to, add ? load(to) + values : values);
  S edge[kLanes<S>];
  store(edge, values);
  for (Index n = 0; n < c.cols - j; ++n) to[n] = add ? to[n] + edge[n] : edge[n];
}

// c = a·b, or c += a·b.
template <class S>
void multiply(Team team, Input<S> a, Input<S> b, View<S> c, Write write = Write::kAssign,
              Shape shape = Shape::kFull);

// The same for a weight, which must be no wider than S.
template <class S>
void multiply_weight(Team team, Input<S> a, const Weight& b, View<S> c,
                     Write write = Write::kAssign);

// The same on one thread, for a right operand that is packed once and used often.
template <class S>
void multiply(Input<S> a, const Panels<S>& b, View<S> c, Write write);

template <class S>
Panels<S> pack(Team team, Input<S> b, Scratch<S>& memory);

template <class S>
Matrix<S> product(Team team, View<const S> a, Input<S> b) {
  Matrix<S> c(a.rows, b.cols);
  multiply(team, a, b, view(c));
  return c;
}

}  // namespace varilens
