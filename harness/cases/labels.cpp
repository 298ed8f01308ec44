#include "harness/cases/labels.h"

#include <algorithm>
#include <array>

#include "harness/core/dtypes.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/core/units.h"

namespace ksweep {
namespace {

bool holds_numbers(const LabelColumn& column) {
  return !column.cells.empty() &&
         std::ranges::all_of(column.cells, [](const auto& cell) { return !!parse_real(cell); });
}

/// Whether its cells are the values of a switch that every scenario has, under another title.
bool stands_for(const LabelColumn& column, const Axis& axis) {
  if (axis.name == "threads")
    return holds_numbers(column) && has_text(lower(column.title), "thread");
  const auto is_choice = [&](const std::string& cell) {
    return contains(axis.choices, lower(plain_dtype(cell)));
  };
  return (axis.name == "dtype" || axis.name == "pass") && !column.cells.empty() &&
         std::ranges::all_of(column.cells, is_choice);
}

bool has_only(const LabelColumn& column, const std::vector<Value>& values) {
  return values.size() == 1 && std::ranges::all_of(column.cells, [&](const std::string& cell) {
           return lower(plain_dtype(cell)) == to_text(values[0]);
         });
}

}  // namespace

bool looks_like_an_axis(const LabelColumn& column) {
  return std::ranges::any_of(column.cells, [](const std::string& cell) {
    return parse_real(cell) || contains(std::array{"true", "false", "on", "off"}, lower(cell)) ||
           plain_dtype(cell) != cell || cell.starts_with("float") || cell == "bfloat16";
  });
}

void require_a_label(const LabelColumn& column, const std::vector<Axis>& unlisted,
                     const std::vector<std::string>& given) {
  const std::string title = first_line(column.title, 80);
  std::vector<std::string> missing;
  for (const Axis& axis : unlisted) {
    if (stands_for(column, axis) && !has_only(column, axis.defaults)) {
      throw InputError(
          "column '{0}' looks like the axis {1}, but as a label it would change nothing; "
          "rename it to {1}, or remove it",
          title, axis.name);
    }
    const bool numeric = axis.kind == Axis::Kind::size || axis.kind == Axis::Kind::any;
    if (numeric && !axis.optional && axis.name != "threads" && !contains(given, axis.name))
      missing.push_back(axis.name);
  }
  if (!holds_numbers(column)) return;
  if (!missing.empty())
    throw InputError(unknown_name("column", title, missing) + ", or remove the column");
  if (contains(std::array{"b", "bs", "batch", "batch_size", "batch size"}, lower(title)) &&
      !has_only(column, {1})) {
    throw InputError(
        "column '{0}' looks like a batch size, but the scenario has no such axis, so it would "
        "change nothing; time a batched scenario, or to keep it as a label rename it to {0}_label",
        title);
  }
}

}  // namespace ksweep
