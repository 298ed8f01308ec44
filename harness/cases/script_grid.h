#pragma once

#include "harness/cases/grid.h"

namespace ksweep {

struct ScriptGrid {
  Grid grid;
  std::vector<std::size_t> indices;  ///< For each of the rows.
};

/// The grid of cases with these labels, no two of which are the same. A label is an axis as long as
/// the cases fill most of the grid. The others, which vary together, are columns of the axis
/// `case`. A case that lacks a label has the empty text for it.
ScriptGrid make_script_grid(const std::vector<Case>& rows, const std::string& arm_axis);

}  // namespace ksweep
