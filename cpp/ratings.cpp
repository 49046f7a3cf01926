#include "ratings.h"

namespace varilens {
namespace {

std::string_view take_cell(std::string_view& row) {
  std::size_t size = 0;
  while (size < row.size() && row[size] != '\0') ++size;
  const std::string_view cell = row.substr(0, size);
  row.remove_prefix(std::min(size + 1, row.size()));
  return cell;
}

std::int8_t rating_in(std::string_view cell) {
  if (cell.empty() || cell == "NA") return kBlankCell;
  const bool is_negative = cell.front() == '-';
  cell.remove_prefix(is_negative);
  if (cell.empty() || cell.size() > 2) return kOtherCell;
  int number = 0;
  for (const char digit : cell) {
    if (digit < '0' || digit > '9') return kOtherCell;
    number = 10 * number + (digit - '0');
  }
  return static_cast<std::int8_t>(is_negative ? -number : number);
}

}  // namespace

void read_ratings(Team team, CellRows rows, View<std::int8_t> out) {
  each_run(team, out.cols, out.rows, [&](Index first, Index count) {
    for (Index n = first; n < first + count; ++n) {
      team.check();
      std::string_view row = rows[static_cast<std::size_t>(n)];
      for (Index column = 0; column < out.rows; ++column)
        out(column, n) = rating_in(take_cell(row));
    }
  });
}

std::string chosen_cells(Team team, CellRows rows, std::span<const bool> is_chosen) {
  std::string text;
  for (std::string_view row : rows) {
    team.check();
    for (const bool chosen : is_chosen) {
      const std::string_view cell = take_cell(row);
      if (!chosen) continue;
      for (const char letter : cell) text += letter == '\x1e' || letter == '\x1f' ? ' ' : letter;
      text += '\x1f';
    }
    if (!text.empty()) text.back() = '\x1e';
  }
  return text;
}

}  // namespace varilens
