#include "harness/cases/cells.h"

#include "harness/core/ranges.h"

namespace ksweep {

std::vector<std::string> arm_axes(const Plan& plan) {
  return filter(joined(plan.grid.with_owned("impl"),
                       {"env", "stmt", plan.script_arms, plan.settings.compare}),
                [&](const std::string& axis) { return plan.grid.find(axis) != nullptr; });
}

std::vector<Cell> group_along(const Grid& grid, const std::vector<std::string>& axes,
                              const std::vector<std::size_t>& cases) {
  return group_by(cases, [&](std::size_t index) { return grid.first_along(axes, index); });
}

std::vector<Cell> make_cells(const Plan& plan) {
  return group_along(plan.grid, arm_axes(plan), plan.grid.smallest_first());
}

}  // namespace ksweep
