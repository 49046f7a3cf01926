#include "solver.h"

#include <cmath>
#include <limits>

#include "polar.h"

namespace varilens {

bool Trail::ends_at(double value, double gradient_norm, double stiffness, double scale) {
  values.push_back(value);
  const bool watch_gain = rules.plateau > 0 && steps() >= rules.window;
  // A gain that rounding may have hidden counts too, or a flat value would pass for a plateau.
  const double hidden = 16 * std::numeric_limits<double>::epsilon() * scale;
  const double gain =
      watch_gain ? (std::max(values[steps() - rules.window] - value, 0.0) + hidden) / stiffness : 0;
  if (progress) {
    progress(steps(), value, watch_gain ? gain / rules.plateau : gradient_norm / rules.gradient);
  }
  if (gradient_norm <= rules.gradient) {
    stop = Stop::kGradient;
  } else if (watch_gain && steps() >= earliest_plateau && gain <= rules.plateau) {
    stop = Stop::kPlateau;
  } else {
    stop = Stop::kLimit;
    return !has_steps();
  }
  return true;
}

namespace {

constexpr double kRoughPlateau = 1e-7;  // times columns²: the plateau that ends a rough stage
constexpr Index kWide = 128;            // with fewer columns, integer products are no faster

// SplitMix64 and Box–Muller: the standard library's distributions differ between platforms.
Matrix<double> gaussian(Index k, std::uint64_t state) {
  const auto uniform = [&] {
    std::uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return double((bits ^ bits >> 31) >> 11 | 1) * 0x1p-53;
  };
  Matrix<double> matrix(k, k);
  for (double& entry : matrix.reshaped<Eigen::RowMajor>()) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    entry = radius * std::cos(2 * M_PI * uniform());
  }
  return matrix;
}

Matrix<double> starting_point(Team team, const Plan& plan, Index k, Index start) {
  if (start == 0 && plan.first_start && !plan.nudge) return *plan.first_start;
  Matrix<double> noise = gaussian(k, start ? plan.seed * 0xd1342543de82ef95 + start : 0);
  noise /= std::sqrt(double(k));
  if (start > 0) {
    orthonormalize(team, noise);  // uniform over rotations and reflections
    return noise;
  }
  // A fixed nudge breaks any symmetry that would lead the search to a saddle and hold it there.
  const Matrix<double> nudge = Matrix<double>::Identity(k, k) + 1e-2 * noise;
  return plan.first_start ? product(team, view(*plan.first_start), view(nudge)) : nudge;
}

// Runs `search` from the solution so far, and keeps what it reaches even if it is interrupted.
template <class S, class Search>
void run_stage(Geometry<S>& geometry, Solution& solution, const Search& search) {
  Point<S> point;
  point.transform = solution.transform.cast<S>();
  geometry.settle(point);
  const auto keep = [&] {
    solution.transform = point.transform.template cast<double>();
    solution.value = point.value();
    solution.gradient_norm = point.gradient_norm;
    solution.cubes = point.evaluation.cubes;
  };
  if (solution.trail.values.empty()) solution.trail.values.push_back(point.value());
  try {
    if (point.gradient_norm <= solution.trail.rules.gradient) {
      solution.trail.stop = Stop::kGradient;
    } else {
      search(geometry, point, solution.trail);
    }
  } catch (const Interrupted&) {
    keep();
    throw;
  }
  keep();
}

void run(Team team, const Problem& problem, const Plan& plan, Solution& solution) {
  Trail& trail = solution.trail;
  const bool to_plateau = plan.rules.plateau > 0;
  if (plan.large) {
    const Index k = problem.table.cols;
    const bool polar = problem.criterion.suits_polar_steps(problem.table.rows);
    trail.rules = plan.rules;
    if (!to_plateau) trail.rules.plateau = kRoughPlateau * double(k * k);
    Geometry<float> geometry(team, problem, plan.family);
    const auto rough_stage = [&](int bits, const auto& search) {
      geometry.pass().set_bits(k < kWide ? 32 : bits);
      if (trail.values.empty() || (trail.has_steps() && trail.stop != Stop::kGradient)) {
        run_stage(geometry, solution, search);
      }
    };
    if (polar) rough_stage(8, polar_search);
    rough_stage(16, quasi_newton_search<float>);
    if (geometry.pass().bits() < 32 && (trail.stop == Stop::kPrecision || !to_plateau)) {
      rough_stage(32, quasi_newton_search<float>);
    }
  }

  trail.rules = plan.rules;
  Geometry<double> geometry(team, problem, plan.family);
  run_stage(geometry, solution, [&](Geometry<double>&, Point<double>& point, Trail&) {
    if (point.lopsided()) {
      // Low precision saw only the stiffest columns, so its plateau does not count.
      trail.earliest_plateau = trail.steps() + trail.rules.window + 1;
    } else if (to_plateau && trail.stop == Stop::kPlateau) {
      return;
    }
    trail.stop = Stop::kLimit;
    if (trail.has_steps()) quasi_newton_search(geometry, point, trail);
  });
}

}  // namespace

std::vector<Solution> solve(Team team, const Problem& problem, const Plan& plan,
                            const std::function<void(Index, Index, double, double)>& progress) {
  // Threads take whole starts when there are enough, unless each would need much memory.
  const bool by_start = problem.table.cols < kWide &&
                        (plan.starts >= 4 * team.threads || !plan.large) && plan.starts > 1;
  const Team alone{1, team.interrupt}, outer = by_start ? team : alone;
  const Team inner = by_start ? alone : team;
  const auto caller = std::this_thread::get_id();

  std::vector<Solution> solutions(plan.starts);
  try {
    outer.each(plan.starts, [&](Index start) {
      Solution& solution = solutions[start];
      if (progress && std::this_thread::get_id() == caller) {
        solution.trail.progress = [&, start](Index step, double value, double distance) {
          progress(start, step, value, distance);
        };
      }
      try {
        solution.transform = starting_point(inner, plan, problem.table.cols, start);
        run(inner, problem, plan, solution);
      } catch (const Interrupted&) {
        solution.trail.stop = Stop::kInterrupted;
        throw;
      }
    });
  } catch (const Interrupted&) {
    std::erase_if(solutions, [](const Solution& found) { return found.trail.values.empty(); });
    for (Solution& solution : solutions) {
      if (plan.family != Family::kOblique) orthonormalize(Team{team.threads}, solution.transform);
    }
  }
  return solutions;
}

}  // namespace varilens
