#pragma once

#include "harness/cases/plan.h"

namespace ksweep {

/// The cases, by index in the grid, that differ only in what does the work. Their times are the
/// ones that get compared, so they run together and share a timing method.
using Cell = std::vector<std::size_t>;

/// The axes along which the cases of a cell differ.
std::vector<std::string> arm_axes(const Plan& plan);

/// Gathers the cases that differ only along these axes, in the order of the first of each.
std::vector<Cell> group_along(const Grid& grid, const std::vector<std::string>& axes,
                              const std::vector<std::size_t>& cases);

/// Every case that runs, smallest first.
std::vector<Cell> make_cells(const Plan& plan);

}  // namespace ksweep
