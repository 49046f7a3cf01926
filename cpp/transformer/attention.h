// Causal attention over a batch of sequences laid end to end, so there is no padding.
#pragma once

#include <vector>

#include "parallel.h"

namespace varilens {

struct Attention {
  Index heads, groups, head_size;  // each group of query heads shares one key and one value head
  bool fused_by_head;              // a row is q₀ k₀ v₀ q₁ …, and not queries | keys | values
  double scale;
  double cap;    // scores become cap·tanh(score/cap); 0 for none
  Index window;  // the most positions that a query sees, with its own; 0 for all

  Index query_width() const { return heads * head_size; }
  Index key_width() const { return groups * head_size; }
};

template <class S>
struct Sequence {
  Index first, count;  // its rows in the batch
  Index past;          // positions already in the cache
  View<S> cache;       // positions × (keys | values); absent if nothing will follow
};

template <class S>
struct Batch {
  std::vector<Sequence<S>> sequences;
  View<const S> rotary;  // rows × (cosines | sines), for a head's leading coordinates; or absent
};

// projected: rows × (queries, keys and values), overwritten. out: rows × query_width.
template <class S>
void attend(Team team, const Batch<S>& batch, const Attention& attention, View<S> projected,
            View<S> out);

// For sequences with no past. `projected` is as `attend` left it, and `out_gradient` is with
// respect to its output. gradient: with respect to `projected` as `attend` was given it.
template <class S>
void attend_backward(Team team, const Batch<S>& batch, const Attention& attention,
                     Input<S> projected, Input<S> out_gradient, View<S> gradient);

}  // namespace varilens
