#include <fmt/format.h>

#include <algorithm>

#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/loading/catalog.h"

namespace ksweep::cli {
namespace {

Table overview() {
  Table table{.columns = {{"name"}, {"kind"}, {"what it measures"}},
              .footer = {"`ksweep list NAME` shows the axes."}};
  for (const auto& [name, summary] : built_in_scenarios()) {
    table.rows.push_back({{name, "scenario", summary}});
  }
  for (const auto& [name, path] : built_in_specs()) {
    table.rows.push_back({{name, "spec", read_spec(path).description}});
  }
  return table;
}

std::string accepted(const Axis& axis) {
  if (axis.kind == Axis::Kind::choice) return first_line(join(axis.choices, ","), 60);
  if (axis.kind == Axis::Kind::flag) return "true,false";
  if (axis.kind == Axis::Kind::any) return "any value";
  return axis.monotone ? "sizes (monotone)" : "sizes";
}

Table details(const std::string& what) {
  Spec spec = find_spec(what);
  const ScenarioInfo info = load_scenario(spec);
  Table table{.heading = {info.summary.empty() ? info.name : info.name + ": " + info.summary},
              .columns = {{"axis"}, {"default"}, {"accepts"}, {"meaning"}}};
  if (!spec.description.empty()) table.heading.push_back(what + ": " + spec.description);
  for (const Axis& axis : info.axes) {
    if (axis.optional && axis.help.empty() && info.name == "stmt")
      continue;  // Any word of the code.
    const auto given = std::ranges::find(spec.axes, axis.name, &AxisText::name);
    table.rows.push_back(
        {{axis.name, given == spec.axes.end() ? abbreviate(axis.defaults) : given->text(),
          accepted(axis), axis.help}});
  }
  if (spec.definition.kind() == Definition::Kind::operation) {
    table.footer.push_back(
        fmt::format("Calls {}({}).", spec.definition.what, spec.definition.args));
  }
  if (!spec.fuzzer.empty()) table.footer.emplace_back("It has a fuzzer for --fuzz N.");
  for (const Constraint& rule : info.constraints) {
    table.footer.push_back(fmt::format("Skipped unless {} <= {}.", rule.axis, rule.bound));
  }
  for (const std::vector<AxisText>& exclusion : spec.exclusions) {
    const auto parts =
        map_each(exclusion, [](auto& axis) { return axis.name + "=" + axis.text(); });
    table.footer.push_back(fmt::format("Skipped if {}.", join(parts, " and ")));
  }
  return table;
}

}  // namespace

int list(const std::string& what) {
  print(what.empty() ? overview() : details(what));
  return 0;
}

}  // namespace ksweep::cli
