#include "hinge.h"

#include <bit>
#include <vector>

namespace varilens {
namespace {

constexpr Index kHingeWords = 12, kHingeRows = 32 * kHingeWords;  // in a block

// For each 32 rows, a row of words whose bits mark the scores above the threshold.
void mark_scores(View<const float> scores, float threshold, View<std::uint32_t> marks) {
  for (Index row = 0; row < scores.rows; row += 32) {
    for (Index j = 0; j < scores.cols; j += kFloats) {
      Vector<std::uint32_t> bits = {};
      for (Index i = 0; i < std::min<Index>(32, scores.rows - row); ++i) {
        bits |= Vector<std::uint32_t>(load(&scores(row + i, j)) > threshold) & (1u << i);
      }
      store(&marks(row / 32, j), bits);
    }
  }
}

// sum += weights · rows, four rows at a time. Both lists are padded to a multiple of four.
void add_rows(const float* const* rows, const float* weights, Index count, View<float> sum) {
  float* const to = sum.data;
  for (Index n = 0; n < count; n += 4) {
    const float *a = rows[n], *b = rows[n + 1], *c = rows[n + 2], *d = rows[n + 3];
    const float u = weights[n], v = weights[n + 1], w = weights[n + 2], x = weights[n + 3];
#pragma omp simd
    for (Index j = 0; j < sum.cols; ++j) to[j] += u * a[j] + v * b[j] + w * c[j] + x * d[j];
  }
}

void add_block(View<const float> rows, const Weight& axes, float threshold, HingeSums& sums) {
  thread_local Scratch<float> score_memory;
  thread_local Scratch<std::uint32_t> mark_memory;
  const View<float> scores = score_memory.take(rows.rows, cols_of(axes));
  const View<std::uint32_t> marks = mark_memory.take(ceil_div(rows.rows, 32), scores.cols);
  multiply_weight<float>(Team{}, rows, axes, scores);
  mark_scores(scores, threshold, marks);
  for (Index axis = 0; axis < scores.cols; ++axis) {
    const float* chosen[kHingeRows + 3];
    float weights[kHingeRows + 3];
    Index count = 0;
    for (Index word = 0; word < marks.rows; ++word) {
      for (auto bits = marks(word, axis); bits; bits &= bits - 1) {
        const Index row = 32 * word + std::countr_zero(bits);
        chosen[count] = &rows(row, 0);
        weights[count++] = scores(row, axis) - threshold;
      }
    }
    if (count == 0) continue;
    std::fill_n(chosen + count, 3, chosen[count - 1]);
    std::fill_n(weights + count, 3, 0.f);
    add_rows(chosen, weights, count, view(sums.pulls).middle_rows(axis, 1));
    sums.counts[axis] += double(count);
  }
}

}  // namespace

HingeSums hinge_sums(Team team, View<const float> rows, const Weight& axes, float threshold) {
  const Index k = cols_of(axes);
  team = team.sized_for(double(rows.rows) * double(rows.cols) * double(k));
  std::vector<HingeSums> parts(team.threads);
  team.split(rows.rows, [&](Index share, Index first, Index count) {
    parts[share] = {Matrix<float>::Zero(k, rows.cols), Row<double>::Zero(k)};
    for (Index done = 0; done < count; done += kHingeRows) {
      team.check();
      const auto block = rows.middle_rows(first + done, std::min(kHingeRows, count - done));
      add_block(block, axes, threshold, parts[share]);
    }
  });
  for (int share = 1; share < team.threads; ++share) {
    parts[0].pulls += parts[share].pulls;
    parts[0].counts += parts[share].counts;
  }
  return std::move(parts[0]);
}

}  // namespace varilens
