#include "attention.h"

#include "product.h"

namespace varilens {
namespace {

constexpr Index kQueryRun = 48;  // short, so that little above the causal diagonal is computed

// Turns coordinates j and j + size/2 of a head through the angles of each row's position.
template <class S>
void apply_rotary(View<const S> rotary, View<S> head) {
  const Index half = head.cols / 2;
  for (Index i = 0; i < head.rows; ++i) {
    S* x = &head(i, 0);
    const S* angle = &rotary(i, 0);
#pragma omp simd
    for (Index j = 0; j < half; ++j) {
      const S a = x[j], b = x[half + j], cosine = angle[j], sine = angle[half + j];
      x[j] = a * cosine - b * sine;
      x[half + j] = b * cosine + a * sine;
    }
  }
}

template <class S>
void attend_head(View<const S> queries, View<const S> keys, View<const S> values, S scale,
                 View<S> out) {
  // Anything smaller is lost in the sum, and would only slow it down as a subnormal number.
  constexpr S kFloor = -60;
  thread_local Scratch<S> memory;
  const Index past = keys.rows - queries.rows;
  for (Index first = 0; first < queries.rows; first += kQueryRun) {
    const Index count = std::min(kQueryRun, queries.rows - first), seen = past + first + count;
    const View<S> scores = memory.take(count, seen);
    multiply(Team{}, queries.middle_rows(first, count), keys.middle_rows(0, seen).transposed(),
             scores);
    for (Index i = 0; i < count; ++i) {
      const Index visible = past + first + i + 1;
      const S largest = scores.middle_cols(0, visible).row(i).maxCoeff();
      auto weights = scores.middle_cols(0, whole_vectors<S>(visible)).row(i);
      weights = ((weights - largest) * scale).max(kFloor).min(S(0)).exp();
      scores.row(i).tail(seen - visible).setZero();
      weights *= 1 / scores.row(i).sum();
    }
    multiply(Team{}, scores, values.middle_rows(0, seen), out.middle_rows(first, count));
  }
}

}  // namespace

template <class S>
void attend(Team team, const Batch<S>& batch, Heads heads, double scale, View<S> projected,
            View<S> out) {
  const Index size = heads.size, per_group = heads.queries / heads.groups;
  team.each(Index(batch.sequences.size()) * heads.groups, [&](Index task) {
    const Sequence<S>& sequence = batch.sequences[task / heads.groups];
    const Index group = task % heads.groups;
    const auto head_of = [&](View<S> matrix, Index head) {
      return matrix.middle_rows(sequence.first, sequence.count).middle_cols(head * size, size);
    };
    const auto turned = [&](View<S> head) {
      if (batch.rotary.data)
        apply_rotary(batch.rotary.middle_rows(sequence.first, head.rows), head);
      return head;
    };
    const auto with_past = [&](View<S> fresh, Index slot) {
      if (!sequence.cache.data) return fresh;
      const View<S> kept = sequence.cache.middle_cols(slot * size, size);
      kept.middle_rows(sequence.past, sequence.count).matrix() = fresh.matrix();
      return kept.middle_rows(0, sequence.past + sequence.count);
    };
    const Index key = heads.queries + group;
    const View<S> keys = with_past(turned(head_of(projected, key)), group);
    const View<S> values = with_past(head_of(projected, key + heads.groups), heads.groups + group);
    for (Index head = group * per_group; head < (group + 1) * per_group; ++head) {
      attend_head<S>(turned(head_of(projected, head)), keys, values, S(scale), head_of(out, head));
    }
  });
}

template void attend(Team, const Batch<float>&, Heads, double, View<float>, View<float>);
template void attend(Team, const Batch<double>&, Heads, double, View<double>, View<double>);

}  // namespace varilens
