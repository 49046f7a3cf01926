#include <vector>

#include "arrays.h"
#include "ratings.h"

namespace varilens {
namespace {

// A tuple, so that no other thread can free a row while it is read.
std::vector<std::string_view> cell_rows(const py::tuple& rows) {
  std::vector<std::string_view> views;
  for (const py::handle row : rows) {
    require(py::isinstance<py::str>(row), "expected rows of text");
    views.push_back(row.cast<std::string_view>());
  }
  return views;
}

}  // namespace

void bind_cells(py::module_& module) {
  module.attr("BLANK_CELL") = int{kBlankCell};
  module.attr("OTHER_CELL") = int{kOtherCell};
  module.def("ratings", [](const py::tuple& given, Index width, int threads) {
    const auto rows = cell_rows(given);
    require(width > 0, "the width must be positive");
    py::array_t<std::int8_t> result({width, std::ssize(rows)});
    const auto out = row_view<std::int8_t>(result);
    Call(threads).run([&](Team team) { read_ratings(team, rows, out); });
    return result;
  });
  module.def("chosen_cells", [](const py::tuple& given, py::handle is_chosen) {
    const auto rows = cell_rows(given);
    const auto chosen = row_view<const bool>(is_chosen, 1);
    std::string text;
    Call(1).run([&](Team team) {
      text = chosen_cells(team, rows, {chosen.data, static_cast<std::size_t>(chosen.cols)});
    });
    return py::bytes(text);
  });
}

}  // namespace varilens
