#include "harness/cases/cells.h"

#include <unordered_map>

#include "harness/core/ranges.h"

namespace ksweep {

std::vector<std::string> arm_axes(const Plan& plan) {
  std::vector<std::string> axes = plan.grid.with_owned("impl");
  append(axes, {"env", "stmt", plan.settings.compare});
  std::erase_if(axes, [&](const std::string& axis) { return plan.grid.find(axis) == nullptr; });
  return axes;
}

std::vector<Cell> group_along(const Grid& grid, const std::vector<std::string>& axes,
                              const std::vector<std::size_t>& cases) {
  std::vector<Cell> cells;
  std::unordered_map<std::size_t, std::size_t> places;
  for (const std::size_t index : cases) {
    const auto [place, added] = places.try_emplace(grid.first_along(axes, index), cells.size());
    (added ? cells.emplace_back() : cells[place->second]).push_back(index);
  }
  return cells;
}

std::vector<Cell> make_cells(const Plan& plan) {
  return group_along(plan.grid, arm_axes(plan), plan.grid.smallest_first());
}

}  // namespace ksweep
