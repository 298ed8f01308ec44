#pragma once

#include <ksweep/axis.h>

#include <string>
#include <vector>

#include "harness/core/ranges.h"

namespace ksweep {

/// Combinations that were drawn or listed. One axis numbers them, in place of an axis for each.
struct Draws {
  std::string axis;  ///< "draw" or "case"; empty for a plain grid.
  std::vector<std::string> columns;
  std::vector<std::vector<Value>> rows;
  std::vector<std::string> tensors;  ///< Those whose layouts are among the columns.
  bool weighted = false;             ///< The column `calls` says how often each row is called.

  /// Its value in each row. Empty if there is no such column.
  [[nodiscard]] std::vector<Value> column(const std::string& name) const {
    const std::size_t place = std::ranges::find(columns, name) - columns.begin();
    if (place == columns.size()) return {};
    return map_each(rows, [place](const std::vector<Value>& row) { return row.at(place); });
  }

  bool operator==(const Draws&) const = default;
};

inline constexpr const char* calls_column = "calls";

}  // namespace ksweep
