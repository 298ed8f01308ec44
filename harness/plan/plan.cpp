#include "harness/plan/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "harness/plan/values.h"

namespace ksweep {
namespace {

const Axis& axis_named(const std::string& name, const ScenarioInfo& scenario) {
  std::vector<std::string> known;
  for (const Axis& axis : scenario.axes) {
    if (axis.name == name) return axis;
    known.push_back(axis.name);
  }
  if (std::ranges::count(setting_keys(), name, &SettingKey::name) > 0) {
    throw InputError(fmt::format(
        "{0} is a setting, not an axis; pass --{0}, or put it above [axes] in a spec", name));
  }
  throw InputError(unknown_name("axis", name, known));
}

std::vector<Dimension> resolve(const std::vector<AxisText>& given, const ScenarioInfo& scenario) {
  std::vector<Dimension> dimensions;
  for (const AxisText& text : given) {
    try {
      const Axis& axis = axis_named(text.name, scenario);
      dimensions.push_back({.name = axis.name,
                            .values = parse_values(axis, text.values),
                            .monotone = axis.monotone});
    } catch (const InputError& error) {
      throw InputError(text.origin + error.what());
    }
  }
  return dimensions;
}

void require_a_case(const Grid& grid) {
  std::optional<std::string> reason;
  for (std::size_t index = 0; index < grid.size(); ++index) {
    reason = grid.skip_reason(grid.at(index));
    if (!reason) return;
  }
  throw InputError(fmt::format("every case would be skipped, such as {} ({}); change the axes",
                               to_text(grid.at(grid.size() - 1)), reason.value_or("")));
}

std::map<std::string, std::string> parse_selection(const Grid& grid, std::string_view text) {
  std::map<std::string, std::string> chosen;
  if (trim(text).empty()) return chosen;
  for (const std::string& part : split(text, ',')) {
    const std::size_t equals = part.find('=');
    if (equals == std::string::npos) {
      throw InputError(fmt::format("--case '{}' must be NAME=VALUE pairs between commas", text));
    }
    const std::string name{trim(part.substr(0, equals))};
    if (grid.find(name) == nullptr) throw InputError(unknown_name("axis", name, grid.names()));
    if (!chosen.emplace(name, trim(part.substr(equals + 1))).second) {
      throw InputError(fmt::format("--case gives {} twice; keep one value", name));
    }
  }
  return chosen;
}

}  // namespace

Grid make_grid(const Spec& spec, const ScenarioInfo& scenario) {
  std::vector<Dimension> dimensions = resolve(spec.axes, scenario);
  for (const Axis& axis : scenario.axes) {
    if (std::ranges::count(dimensions, axis.name, &Dimension::name) > 0) continue;
    if (axis.defaults.empty()) {
      throw InputError(fmt::format("axis {0} has no default; pass -a {0}=VALUES", axis.name));
    }
    dimensions.push_back({.name = axis.name, .values = axis.defaults, .monotone = axis.monotone});
  }
  std::vector<Exclusion> exclusions;
  exclusions.reserve(spec.exclusions.size());
  for (const auto& exclusion : spec.exclusions) exclusions.push_back(resolve(exclusion, scenario));
  Grid grid{std::move(dimensions), scenario.constraints, std::move(exclusions)};
  require_a_case(grid);
  return grid;
}

Case select_case(const Grid& grid, std::string_view text) {
  const std::map<std::string, std::string> chosen = parse_selection(grid, text);
  Case point;
  for (const Dimension& dimension : grid.dimensions()) {
    const auto given = chosen.find(dimension.name);
    if (given == chosen.end() && dimension.values.size() > 1) {
      throw InputError(fmt::format("--case must say which {0}; add {0}=VALUE, one of {1}",
                                   dimension.name, abbreviate(dimension.values)));
    }
    const auto value = std::ranges::find_if(dimension.values, [&](const Value& candidate) {
      return given == chosen.end() || candidate == spelled_value(given->second) ||
             to_text(candidate) == given->second;
    });
    if (value == dimension.values.end()) {
      throw InputError(fmt::format("this run has no {}={}; choose one of {}", dimension.name,
                                   given->second, abbreviate(dimension.values)));
    }
    point.emplace_back(dimension.name, *value);
  }
  if (const auto reason = grid.skip_reason(point)) {
    throw InputError(fmt::format("{} is skipped ({}); choose another", to_text(point), *reason));
  }
  return point;
}

}  // namespace ksweep
