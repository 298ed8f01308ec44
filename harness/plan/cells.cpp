#include "harness/plan/cells.h"

#include <unordered_map>

namespace ksweep {

std::vector<std::string> arm_axes(const Plan& plan) {
  std::vector<std::string> axes{"impl", "env", "stmt"};
  std::erase_if(axes, [&](const std::string& axis) { return plan.grid.find(axis) == nullptr; });
  return axes;
}

std::vector<Cell> make_cells(const Plan& plan) {
  const std::vector<std::string> arms = arm_axes(plan);
  std::vector<Cell> cells;
  std::unordered_map<std::size_t, std::size_t> places;
  for (const std::size_t index : plan.grid.smallest_first()) {
    const auto [place, added] =
        places.try_emplace(plan.grid.first_along(arms, index), cells.size());
    (added ? cells.emplace_back() : cells[place->second]).push_back(index);
  }
  return cells;
}

}  // namespace ksweep
