#pragma once

#include <ksweep/axis.h>

#include <string>
#include <vector>

namespace ksweep {

/// Combinations that were drawn or listed. One axis numbers them, in place of an axis for each.
struct Draws {
  std::string axis;  ///< "draw" or "case"; empty for a plain grid.
  std::vector<std::string> columns;
  std::vector<std::vector<Value>> rows;
  std::vector<std::string> tensors;  ///< Those whose layouts are among the columns.
  bool weighted = false;             ///< The column `calls` says how often each row is called.

  bool operator==(const Draws&) const = default;
};

inline constexpr const char* calls_column = "calls";

}  // namespace ksweep
