#include "harness/sweep/slots.h"

#include "harness/core/ranges.h"

namespace ksweep {

Slots::Slots(Pool& pool, const Plan& plan, const Settings& settings, const Group& group)
    : pool_(&pool) {
  constexpr int stride = 16;
  const Dimension* const arms = plan.grid.find(settings.compare);
  const auto added = keys_of(plan.definition.impls);
  std::map<std::pair<std::string, int>, int> users;  // Of each first slot, in each environment.
  for (const std::size_t index : group) {
    const Case point = plan.grid.at(index);
    const auto own = std::ranges::find(added, text_of(point, "impl"));
    // Added impls never share a process. Past a few of them, they take turns to start one.
    int slot = own == added.end() ? 0 : 1 + static_cast<int>((own - added.begin()) % 7);
    if (arms != nullptr && arms->name != "env" && !settings.tuning) {
      slot = static_cast<int>(std::ranges::find(arms->values, *find_value(point, arms->name)) -
                              arms->values.begin());
    }
    slots_[point] = slot + (stride * users[{environment_of(point), slot}]++);
  }
}

}  // namespace ksweep
