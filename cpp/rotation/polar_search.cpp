#include <algorithm>
#include <utility>

#include "polar.h"
#include "search.h"

namespace varilens {
namespace {

constexpr Index kPlainSteps = 5;  // the first steps are too long to extrapolate
constexpr double kShift = 0.01;   // as a fraction of the median stiffness

// The criterion falls in bursts, as axes find better clusters, so an early plateau may not last.
// The search therefore first explores, in the lowest precision, for a set number of steps or until
// it stands still: until its gain is this fraction of the plateau rule's.
constexpr double kStandstill = 1e-3;

// The polar factor of −LᵀG. A small shift of its diagonal moves no fixed point, and bounds the
// condition number on which the cost depends.
void set_turn(const Geometry<float>& geometry, const Point<float>& point, Matrix<float>& turn) {
  const Evaluation<float>& evaluation = point.evaluation;
  const Team team = geometry.team();
  const Index k = evaluation.cross.rows();
  const double largest = evaluation.stiffness.maxCoeff() + 1e-30;
  const double shift = std::max(kShift * point.median_stiffness, 1e-6 * largest);
  const double unit = 1e-3 * largest;  // keeps x·xᵀ well above the rounding of x·xᵀ − I
  turn.resize(k, k);
  each_run(team, k, k, [&](Index first, Index count) {
    turn.middleRows(first, count) = evaluation.cross.middleRows(first, count) * float(-1 / unit);
    turn.diagonal().segment(first, count).array() += float(shift / unit);
  });
  geometry.constrain(turn, float(largest / unit));
  approach_polar_factor(team, turn, shift / unit);
}

}  // namespace

void polar_search(Geometry<float>& geometry, Point<float>& best, Trail& trail) {
  const Team team = geometry.team();
  const Index k = best.transform.rows();
  const double plateau = trail.rules.plateau;
  Point<float> other;
  const Point<float>* current = &best;
  Matrix<float> turn, landing(k, k), last_landing = best.transform;
  bool exploring = true, refined = false;
  for (Index step = 0;; ++step) {
    set_turn(geometry, *current, turn);
    multiply(team, view(current->transform), view(turn), view(landing));
    // Momentum stays near 1, because it carries the axes out of shallow local optima. The
    // quasi-Newton search that follows converges on the minimum.
    const float momentum = step < kPlainSteps ? 0 : float(step) / float(step + 1);
    other.transform.resize(k, k);
    each_run(team, k, k, [&](Index first, Index count) {
      other.transform.middleRows(first, count) = (1 + momentum) * landing.middleRows(first, count) -
                                                 momentum * last_landing.middleRows(first, count);
    });
    landing.swap(last_landing);

    geometry.settle(other);
    current = &other;
    // A value computed in 8 bits cannot be compared with one in more bits, so the first point after
    // that change always becomes the best.
    if (std::exchange(refined, false) || other.value() < best.value()) {
      std::swap(best, other);
      current = &best;
    }
    trail.rules.plateau = exploring ? kStandstill * plateau : plateau;
    const bool ended = trail.ends_at(best);
    trail.rules.plateau = plateau;
    if (ended && !(exploring && trail.stop == Stop::kPlateau && trail.has_steps())) return;
    if (exploring && (ended || trail.steps() >= trail.rules.exploring_steps)) {
      const int bits = geometry.pass().bits();
      if (bits == 32 && ended) return;
      // An early standstill in 8 bits is caused by rounding error, which has built up in the
      // momentum. So reset the momentum, and go on exploring in 16 bits.
      exploring = bits == 8 && 2 * trail.steps() < trail.rules.exploring_steps;
      if (exploring) {
        current = &best;
        step = -1;
      }
      geometry.pass().set_bits(std::max(bits, 16));
      refined = bits == 8;
      trail.earliest_plateau = trail.steps() + trail.rules.window + refined;
    }
  }
}

}  // namespace varilens
