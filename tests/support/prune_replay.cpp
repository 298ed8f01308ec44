// Reads lines of "series b d r outcome", sweeps them with --prune over fake workers that reproduce
// those outcomes, and prints the same fields for each case that was inferred.

#include <array>
#include <iostream>
#include <set>

#include "tests/support/fake_workers.h"

#include "harness/core/json.h"

namespace ksweep::testing {
namespace {

void replay() {
  const std::array<std::string, 4> names{"series", "b", "d", "r"};
  std::map<Case, Outcome> truth;
  std::map<std::string, std::set<Value>> values;
  while (!(std::cin >> std::ws).eof()) {
    Case point;
    for (const std::string& name : names) {
      std::int64_t number = 0;
      std::cin >> number;
      values[name].insert(point.emplace_back(name, number).second);
    }
    std::string outcome;
    std::cin >> outcome;
    truth[point] = Json(outcome).get<Outcome>();
  }
  std::vector<Dimension> axes;
  axes.reserve(names.size());
  for (const std::string& name : names) {
    axes.push_back({name, {values[name].begin(), values[name].end()}, name != "series"});
  }
  FakeWorkers workers{[&](const Case& point, int) {
    return truth.at(point) == Outcome::ok ? takes(1s) : fails(truth.at(point));
  }};
  const Plan plan{.grid = Grid{axes, {at_most("r", "d")}}, .settings = {.prune = true}};
  for (const Record& record : workers.sweep(plan)) {
    if (!record.inferred_from) continue;
    for (const auto& [axis, value] : record.point) std::cout << to_text(value) << ' ';
    std::cout << to_text(record.outcome) << '\n';
  }
}

}  // namespace
}  // namespace ksweep::testing

int main() {
  try {
    ksweep::testing::replay();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
