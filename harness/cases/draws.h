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

  bool operator==(const Draws&) const = default;
};

}  // namespace ksweep
