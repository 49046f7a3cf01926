// Causal attention over a batch of sequences laid end to end, so there is no padding.
#pragma once

#include <vector>

#include "parallel.h"

namespace varilens {

struct Heads {
  Index queries, groups, size;  // each group of query heads shares one key and one value head

  Index query_width() const { return queries * size; }
  Index cache_width() const { return 2 * groups * size; }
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
  View<const S> rotary;  // rows × (cosines | sines); absent without RoPE
};

// projected: rows × (queries | keys | values), overwritten. out: rows × query_width.
template <class S>
void attend(Team team, const Batch<S>& batch, Heads heads, double scale, View<S> projected,
            View<S> out);

}  // namespace varilens
