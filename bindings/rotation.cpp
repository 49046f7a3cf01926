#include "arrays.h"
#include "rotation/solver.h"

namespace varilens {
namespace {

Table table_of(py::handle values, py::handle row_scale) {
  return with_precision(values, [&]<class S>(S) {
    const auto view = row_view<const S>(values);
    require(view.rows > 0 && view.cols > 0, "the matrix is empty");
    return Table{view, row_view<const double>(row_scale, 1, view.rows).data, view.rows, view.cols};
  });
}

// A criterion arrives as (family, *parameters).
std::shared_ptr<Criterion> criterion_of(const py::tuple& spec, const Table& table) {
  const auto family = spec[0].cast<std::string>();
  const auto number = [&](int index) { return spec[index].cast<double>(); };
  if (family == "geomin") return geomin(number(1));
  if (family == "target") {
    return target(row_view<const double>(spec[1], table.rows, table.cols).matrix());
  }
  require(family == "quartic", "unknown family of criteria");
  return quartic({number(1), number(2), number(3), number(4), number(5) != 0, number(6) != 0});
}

Matrix<double> gram_for(Team team, const Table& table, const Criterion& criterion) {
  return criterion.couples_rows() ? gram(team, table) : Matrix<double>();
}

py::array gram_of(py::handle values, py::handle row_scale, int threads) {
  const Table table = table_of(values, row_scale);
  Matrix<double> result;
  Call(threads).run([&](Team team) { result = gram(team, table); });
  return to_numpy(result);
}

py::tuple evaluate(py::handle values, py::handle row_scale, const py::tuple& spec,
                   py::handle transform, int bits, int threads) {
  const Table table = table_of(values, row_scale);
  const auto criterion = criterion_of(spec, table);
  const auto matrix = row_view<const double>(transform, table.cols, table.cols).matrix();
  const auto in = [&]<class S>(S) -> py::tuple {
    Evaluation<S> result;
    Call(threads).run([&](Team team) {
      const Matrix<double> gram = gram_for(team, table, *criterion);
      Pass<S> pass(team, {table, *criterion, gram});
      pass.set_bits(bits);
      pass.evaluate(matrix.template cast<S>(), result);
    });
    return py::make_tuple(result.value, to_numpy(result.cross));
  };
  return bits == 64 ? in(double{}) : in(float{});
}

// Returns the solutions and the exception, if any, that cut them short.
py::tuple rotate(py::handle values, py::handle row_scale, const py::tuple& spec, int family,
                 bool large, double gradient, double plateau, Index window, Index exploring_steps,
                 Index max_steps, Index starts, std::uint64_t seed, py::handle first_start,
                 py::handle progress, int threads) {
  const Table table = table_of(values, row_scale);
  const auto criterion = criterion_of(spec, table);
  require(starts >= 1 && window >= 1, "starts and window must be at least 1");
  require(family >= 0 && family <= int(Family::kKeepOnes), "unknown family of transforms");
  Plan plan{Family(family), large, {gradient, plateau, window, exploring_steps, max_steps},
            starts,         seed,  {}};
  if (!first_start.is_none()) {
    plan.first_start = row_view<const double>(first_start, table.cols, table.cols).matrix();
  }
  Call call(threads);
  std::function<void(Index, Index, double, double)> report;
  if (!progress.is_none()) {
    report = [&](auto... state) { call.call_back([&] { progress(state...); }); };
  }
  std::vector<Solution> solutions;
  call.run([&](Team team) {
    const Matrix<double> gram = gram_for(team, table, *criterion);
    solutions = solve(team, {table, *criterion, gram}, plan, report);
  });

  py::list found;
  for (const Solution& solution : solutions) {
    const auto& history = solution.trail.values;
    found.append(py::make_tuple(to_numpy(solution.transform), solution.value,
                                solution.gradient_norm, int(solution.trail.stop),
                                py::array_t<double>(history.size(), history.data()),
                                py::array_t<double>(solution.cubes.size(), solution.cubes.data())));
  }
  return py::make_tuple(found, call.error ? call.error->value() : py::none());
}

}  // namespace

void bind_rotation(py::module_& module) {
  module.def("gram", &gram_of);
  module.def("evaluate", &evaluate);
  module.def("rotate", &rotate);
}

}  // namespace varilens
