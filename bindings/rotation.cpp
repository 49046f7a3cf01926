#include "arrays.h"
#include "rotation/hinge.h"
#include "rotation/inverse.h"
#include "rotation/polar.h"
#include "rotation/solver.h"
#include "rotation/sparse_pass.h"

namespace varilens {
namespace {

Table table_of(py::handle values, py::handle row_scale) {
  return with_precision(values, [&]<class S>(S) {
    const auto view = row_view<const S>(values);
    require(view.rows > 0 && view.cols > 0, "the matrix is empty");
    return Table{view, row_view<const double>(row_scale, 1, view.rows).data, view.rows, view.cols};
  });
}

// native/structures.py, imported once when this module loads, and never released.
py::handle structures;

template <class T>
T field(py::handle object, const char* name) {
  return object.attr(name).cast<T>();
}

Matrix<double> copy_of(const py::object& array, Index rows, Index cols) {
  return row_view<const double>(array, rows, cols).matrix();
}

std::shared_ptr<Criterion> criterion_of(py::handle given, const Table& table) {
  if (py::isinstance(given, structures.attr("QuarticWeights"))) {
    return quartic({.weight = field<double>(given, "weight"),
                    .by_row = field<double>(given, "by_row"),
                    .by_column = field<double>(given, "by_column"),
                    .overall = field<double>(given, "overall"),
                    .general = field<bool>(given, "general"),
                    .orthogonal = field<bool>(given, "orthogonal")});
  }
  if (py::isinstance(given, structures.attr("GeominOffset"))) {
    return geomin(field<double>(given, "delta"), field<bool>(given, "general"));
  }
  if (py::isinstance(given, structures.attr("EntropyOffset"))) {
    return entropy(field<double>(given, "offset"));
  }
  if (py::isinstance(given, structures.attr("LpPower"))) {
    return lp({.power = field<double>(given, "power"),
               .epsilon = field<double>(given, "epsilon"),
               .weight = field<double>(given, "weight")});
  }
  if (py::isinstance(given, structures.attr("TargetMatrix"))) {
    return target(copy_of(given.attr("goal"), table.rows, table.cols),
                  copy_of(given.attr("weights"), table.rows, table.cols));
  }
  throw py::value_error("unknown family of criteria");
}

Family family_of(const std::string& name) {
  if (name == "orthogonal") return Family::kOrthogonal;
  if (name == "oblique") return Family::kOblique;
  require(name == "keep_ones", "unknown family of transforms");
  return Family::kKeepOnes;
}

Rules rules_of(const py::object& given) {
  const Rules rules{.gradient = field<double>(given, "gradient"),
                    .plateau = field<double>(given, "plateau"),
                    .window = field<int>(given, "window"),
                    .exploring_steps = field<int>(given, "exploring_steps"),
                    .max_steps = field<int>(given, "max_steps")};
  require(rules.window >= 1 && rules.max_steps >= 1 && rules.exploring_steps >= 0,
          "a count of steps is out of range");
  return rules;
}

Plan plan_of(py::handle given, Index columns) {
  Plan plan{.family = family_of(field<std::string>(given, "family")),
            .large = field<bool>(given, "large"),
            .rules = rules_of(given.attr("rules")),
            .starts = field<int>(given, "starts"),
            .seed = field<std::uint64_t>(given, "seed"),
            .first_start = {},
            .nudge = field<bool>(given, "nudge")};
  require(plan.starts >= 1, "starts must be at least 1");
  const py::object first_start = given.attr("first_start");
  if (!first_start.is_none()) plan.first_start = copy_of(first_start, columns, columns);
  return plan;
}

const char* name_of(Stop stop) {
  switch (stop) {
    case Stop::kGradient:
      return "gradient";
    case Stop::kPlateau:
      return "plateau";
    case Stop::kPrecision:
      return "precision";
    case Stop::kLimit:
      return "limit";
    case Stop::kInterrupted:
      break;
  }
  return "interrupted";
}

py::handle interned(const char* name) {
  PyObject* text = PyUnicode_InternFromString(name);
  if (!text) throw py::error_already_set();
  return text;
}

py::list to_python(const std::vector<Solution>& solutions) {
  // Python matches interned keywords by address, which counts when a small problem has many starts.
  static const py::handle transform = interned("transform"), value = interned("value"),
                          gradient_norm = interned("gradient_norm"), stop = interned("stop"),
                          history = interned("history"), cubes = interned("cubes");
  const py::object make_solution = structures.attr("Solution");
  py::list result;
  const py::tuple no_arguments;
  py::dict fields;
  for (const Solution& solution : solutions) {
    const auto& values = solution.trail.values;
    fields[transform] = to_numpy(solution.transform);
    fields[value] = solution.value;
    fields[gradient_norm] = solution.gradient_norm;
    fields[stop] = name_of(solution.trail.stop);
    fields[history] = py::array_t<double>(values.size(), values.data());
    fields[cubes] = py::array_t<double>(solution.cubes.size(), solution.cubes.data());
    PyObject* made = PyObject_Call(make_solution.ptr(), no_arguments.ptr(), fields.ptr());
    if (!made) throw py::error_already_set();
    result.append(py::reinterpret_steal<py::object>(made));
  }
  return result;
}

Matrix<double> gram_for(Team team, const Table& table, const Criterion& criterion) {
  const bool needed = criterion.couples_rows() || suits_working_set(table, criterion);
  return needed ? gram(team, table) : Matrix<double>();
}

py::array gram_of(py::handle values, py::handle row_scale, int threads) {
  const Table table = table_of(values, row_scale);
  Matrix<double> result;
  Call(threads).run([&](Team team) { result = gram(team, table); });
  return to_numpy(result);
}

py::tuple evaluate(py::handle values, py::handle row_scale, py::handle given_criterion,
                   py::handle transform, int bits, int threads) {
  const Table table = table_of(values, row_scale);
  const auto criterion = criterion_of(given_criterion, table);
  require(bits == 8 || bits == 16 || bits == 32 || bits == 64, "bits must be 8, 16, 32 or 64");
  const auto matrix = row_view<const double>(transform, table.cols, table.cols).matrix();
  const auto in = [&]<class S>(S) -> py::tuple {
    Evaluation<S> result;
    Call(threads).run([&](Team team) {
      const Matrix<double> gram = gram_for(team, table, *criterion);
      DensePass<S> pass(team, {table, *criterion, gram}, bits);
      pass.evaluate(matrix.template cast<S>(), result);
    });
    return py::make_tuple(result.value, to_numpy(result.cross));
  };
  return bits == 64 ? in(double{}) : in(float{});
}

// The same from a working set, at `transform`, after it has been anchored at `anchor`.
py::tuple evaluate_sparsely(py::handle values, py::handle row_scale, py::handle given_criterion,
                            py::handle anchor, py::handle transform, int threads) {
  const Table table = table_of(values, row_scale);
  const auto criterion = criterion_of(given_criterion, table);
  require(suits_working_set(table, *criterion), "this problem does not suit a working set");
  const Matrix<float> points[] = {
      row_view<const double>(anchor, table.cols, table.cols).matrix().cast<float>(),
      row_view<const double>(transform, table.cols, table.cols).matrix().cast<float>()};
  Evaluation<float> result;
  Call(threads).run([&](Team team) {
    const Matrix<double> gram = gram_for(team, table, *criterion);
    SparsePass pass(team, {table, *criterion, gram});
    for (const int point : {0, 0, 1}) pass.evaluate(points[point], result);  // the first is a guess
  });
  return py::make_tuple(result.value, to_numpy(result.cross));
}

py::array inverse(py::handle given, int threads) {
  return with_precision(given, [&]<class S>(S) -> py::array {
    Matrix<S> matrix = row_view<const S>(given).matrix();
    require(matrix.rows() == matrix.cols(), "the matrix is not square");
    Call(threads).run([&](Team team) { matrix = inverse_of(team, std::move(matrix)); });
    return to_numpy(matrix);
  });
}

// To a few percent. It is for a matrix of any condition, which `orthonormalized` is not.
py::array rough_polar_factor(py::handle given, int threads) {
  Matrix<float> matrix = row_view<const float>(given).matrix();
  require(matrix.rows() == matrix.cols() && matrix.rows() > 0, "the matrix is not square");
  Call(threads).run([&](Team team) { approach_polar_factor(team, matrix); });
  return to_numpy(matrix);
}

py::array orthonormalized(py::handle given, double tolerance, int threads) {
  return with_precision(given, [&]<class S>(S) -> py::array {
    Matrix<S> matrix = row_view<const S>(given).matrix();
    require(matrix.rows() == matrix.cols() && matrix.rows() > 0, "the matrix is not square");
    Call(threads).run([&](Team team) { orthonormalize(team, matrix, tolerance); });
    return to_numpy(matrix);
  });
}

py::tuple hinge(py::handle given_rows, py::handle given_axes, float threshold, int threads) {
  const auto rows = row_view<const float>(given_rows);
  const Weight axes = weight_of<float>(given_axes, rows.cols);
  require(rows.cols > 0 && cols_of(axes) > 0, "the matrix is empty");
  HingeSums sums;
  Call(threads).run([&](Team team) { sums = hinge_sums(team, rows, axes, threshold); });
  return py::make_tuple(to_numpy(sums.pulls),
                        py::array_t<double>(sums.counts.size(), sums.counts.data()));
}

// Returns the solutions and the exception, if any, that cut them short.
template <class Solve>
py::tuple solutions_of(Call& call, py::handle progress, const Solve& solve) {
  StartProgress report;
  if (!progress.is_none()) {
    report = [&](auto... state) { call.call_back([&] { progress(state...); }); };
  }
  std::vector<Solution> solutions;
  call.run([&](Team team) { solutions = solve(team, report); });
  return py::make_tuple(to_python(solutions), call.error ? call.error->value() : py::none());
}

py::tuple rotate(py::handle values, py::handle row_scale, py::handle given_criterion,
                 py::handle given_plan, py::handle progress, int threads) {
  const Table table = table_of(values, row_scale);
  const auto criterion = criterion_of(given_criterion, table);
  const Plan plan = plan_of(given_plan, table.cols);
  Call call(threads);
  return solutions_of(call, progress, [&](Team team, const StartProgress& report) {
    const Matrix<double> gram = gram_for(team, table, *criterion);
    return solve(team, {table, *criterion, gram}, plan, report);
  });
}

// Calls a Python function from a transform to an Evaluation of native/structures.py.
class PythonPass : public Pass<double> {
 public:
  PythonPass(Call& call, py::handle function) : call_(call), function_(function) {}

  void evaluate(const Matrix<double>& transform, Evaluation<double>& result) override {
    const Index k = transform.cols();
    call_.call_back([&] {
      const py::object found = function_(to_numpy(transform));
      result.value = field<double>(found, "value");
      result.cross = copy_of(found.attr("cross"), k, k);
      result.stiffness = copy_of(found.attr("stiffness"), 1, k);
    });
    if (call_.error) throw Interrupted();
  }

 private:
  Call& call_;
  py::handle function_;
};

py::tuple rotate_by(py::handle function, int columns, py::handle given_plan, py::handle progress,
                    int threads) {
  require(columns >= 1, "the matrix is empty");
  const Plan plan = plan_of(given_plan, columns);
  Call call(threads);
  PythonPass pass(call, function);
  return solutions_of(call, progress, [&](Team team, const StartProgress& report) {
    return solve(team, pass, columns, plan, report);
  });
}

}  // namespace

void bind_rotation(py::module_& module) {
  structures = py::module_::import("varilens.native.structures").release();
  module.def("gram", &gram_of);
  module.def("evaluate", &evaluate);
  module.def("evaluate_sparsely", &evaluate_sparsely);
  module.def("hinge_sums", &hinge);
  module.def("rough_polar_factor", &rough_polar_factor);
  module.def("orthonormalized", &orthonormalized);
  module.def("inverse", &inverse);
  module.def("rotate", &rotate);
  module.def("rotate_by", &rotate_by);
}

}  // namespace varilens
