#include "harness/cases/plan.h"

#include <algorithm>
#include <map>

#include "harness/cases/case_file.h"
#include "harness/cases/scenario_rules.h"
#include "harness/cases/values.h"
#include "harness/core/console.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

const Axis& axis_named(const std::string& name, const ScenarioInfo& scenario) {
  const auto axis = std::ranges::find(scenario.axes, name, &Axis::name);
  if (axis != scenario.axes.end()) return *axis;
  if (contains(setting_keys(), name, &SettingKey::name)) {
    throw InputError("{0} is a setting, not an axis; pass --{0}, or put it above [axes] in a spec",
                     name);
  }
  throw InputError(unknown_name("axis", name, map_each(scenario.axes, &Axis::name)));
}

std::vector<Dimension> resolve(const std::vector<AxisText>& given, const ScenarioInfo& scenario) {
  std::vector<Dimension> dimensions;
  for (const AxisText& text : given) {
    try {
      const Axis& axis = axis_named(text.name, scenario);
      dimensions.push_back({.name = axis.name,
                            .values = parse_values(axis, text),
                            .monotone = axis.monotone,
                            .owners = text.owners});
    } catch (const InputError& error) {
      throw InputError(text.origin + error.what());
    }
  }
  return dimensions;
}

bool supplies(const Draws& draws, const std::string& name) {
  return std::ranges::count(draws.columns, name) + std::ranges::count(draws.tensors, name) > 0;
}

/// Holds each drawn value to the rules of its axis.
void check_drawn(Draws& draws, const ScenarioInfo& scenario) {
  for (std::size_t column = 0; column < draws.columns.size(); ++column) {
    const auto axis = std::ranges::find(scenario.axes, draws.columns[column], &Axis::name);
    if (axis == scenario.axes.end() || axis->kind == Axis::Kind::any) continue;
    for (std::vector<Value>& row : draws.rows)
      row[column] = parse_value(*axis, to_text(row[column]));
  }
}

Draws read_cases(const Spec& spec, ScenarioInfo scenario) {
  for (const Dimension& given : resolve(spec.axes, scenario))
    std::ranges::find(scenario.axes, given.name, &Axis::name)->defaults = given.values;
  CaseFile file = parse_case_file(read_input_file(spec.case_file), spec.case_file, scenario,
                                  map_each(spec.axes, &AxisText::name));
  for (const std::string& warning : file.warnings) tell("warning: " + warning);
  return std::move(file.draws);
}

Draws make_draws(const Spec& spec, const ScenarioInfo& scenario, std::atomic<std::int64_t>* drawn) {
  Draws draws = spec.recorded;
  if (spec.draws && !spec.case_file.empty()) {
    throw InputError("--fuzz and --cases each choose the cases; give one of them");
  }
  if (!spec.case_file.empty()) {
    draws = read_cases(spec, scenario);
  } else if (spec.draws) {
    if (spec.fuzzer.empty()) {
      throw InputError(scenario.name + " has no fuzzer; declare [fuzzer.parameters] in a spec");
    }
    draws = draw_cases(spec.fuzzer, *spec.draws, spec.settings.seed, drawn);
    check_drawn(draws, scenario);
  }
  for (const std::string& column : draws.columns) {
    if (is_reserved_name(column) || std::ranges::count(draws.columns, column) > 1) {
      throw InputError("the name {} is taken in the results; rename that parameter", column);
    }
  }
  return draws;
}

/// Draws take the place of a spec's values, but never silently of a flag's.
std::vector<AxisText> not_drawn(std::vector<AxisText> axes, const Draws& draws) {
  std::erase_if(axes, [&](const AxisText& axis) {
    if (supplies(draws, axis.name) && axis.origin.empty()) {
      throw InputError("{0} comes from {1}; leave out -a {0}", axis.name,
                       draws.axis == "draw" ? "the fuzzer" : "the file of cases");
    }
    return supplies(draws, axis.name);
  });
  return axes;
}

void require_owners(const std::vector<Dimension>& dimensions, const ScenarioInfo& scenario) {
  const auto impls = std::ranges::find(dimensions, "impl", &Dimension::name);
  for (const Dimension& axis : dimensions) {
    if (axis.owners.empty()) continue;
    if (impls == dimensions.end() || axis.name == "impl" ||
        std::ranges::count(dimensions, axis.name, &Dimension::name) > 1) {
      throw InputError(
          "{0}.{1} makes {1} a parameter of an impl, so the run needs -a impl=... and only one "
          "axis named {1}; to share it among impls, write A,B.{1}",
          axis.owners[0], axis.name);
    }
    std::vector<std::string> known = to_texts(impls->values);
    for (const std::string& choice : axis_named("impl", scenario).choices) add_once(known, choice);
    for (const std::string& owner : axis.owners) require_known("impl", owner, known);
  }
}

void require_a_case(const Grid& grid) {
  std::optional<std::string> reason;
  for (std::size_t index = 0; index < grid.size(); ++index) {
    reason = grid.skip_reason(grid.at(index));
    if (!reason) return;
  }
  throw InputError("every case would be skipped, such as {} ({}); change the axes",
                   to_text(grid.at(grid.size() - 1)), reason.value_or(""));
}

/// Whether NAME=TEXT is the start of one of that axis's values.
bool starts_a_value(const Grid& grid, const std::string& part) {
  const std::size_t equals = part.find('=');
  const Dimension* const axis = grid.find(trim(part.substr(0, equals)));
  return equals != std::string::npos && axis != nullptr &&
         std::ranges::any_of(axis->values, [&](const Value& value) {
           return to_text(value).starts_with(part.substr(equals + 1));
         });
}

/// Splits at the commas that NAME= follows, since a statement may hold others.
std::vector<std::string> split_selection(const Grid& grid, std::string_view text) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    const std::string piece{text.substr(start, end - start)};
    const bool open = !parts.empty() &&
                      std::ranges::count(parts.back(), '(') > std::ranges::count(parts.back(), ')');
    const bool continues = !parts.empty() && starts_a_value(grid, parts.back() + "," + piece);
    if (parts.empty() || (!open && !continues && piece.find('=') != std::string::npos)) {
      parts.push_back(piece);
    } else {
      parts.back() += "," + piece;
    }
    start = end + 1;
  }
  return parts;
}

std::map<std::string, std::string> parse_selection(const Grid& grid, std::string_view text) {
  std::map<std::string, std::string> chosen;
  if (trim(text).empty()) return chosen;
  for (const std::string& part : split_selection(grid, text)) {
    const std::size_t equals = part.find('=');
    if (equals == std::string::npos) {
      throw InputError("--case '{}' must be NAME=VALUE pairs between commas", text);
    }
    const std::string name{trim(part.substr(0, equals))};
    require_known("axis", name, grid.expanded_names());
    if (!chosen.emplace(name, trim(part.substr(equals + 1))).second) {
      throw InputError("--case gives {} twice; keep one value", name);
    }
  }
  return chosen;
}

bool is_spelled(const Value& value, const std::string& text) {
  return value == spelled_value(text) || to_text(value) == text ||
         (std::holds_alternative<bool>(value) && parse_flag(text) == std::get<bool>(value));
}

/// Adds the number of the one row that has the chosen values, if any of them is of a column.
void choose_row(const Grid& grid, const Draws& draws, std::map<std::string, std::string>& chosen) {
  const auto given = filter(draws.columns, [&](const auto& name) { return chosen.contains(name); });
  if (given.empty()) return;
  const std::vector<Value> rows = filter(grid.find(draws.axis)->values, [&](const Value& number) {
    const Case row = grid.expand({{draws.axis, number}});
    return std::ranges::all_of(row, [&](const auto& entry) {
      return !chosen.contains(entry.first) || is_spelled(entry.second, chosen.at(entry.first));
    });
  });
  if (rows.size() != 1) {
    throw InputError("--case: {} of this run's rows have these values of {}; give {}=NUMBER{}",
                     rows.size(), join(given, ", "), draws.axis,
                     rows.empty() ? " in their place" : ", one of " + abbreviate(rows));
  }
  chosen[draws.axis] = to_text(rows[0]);
}

}  // namespace

Grid make_grid(const Spec& spec, const ScenarioInfo& scenario, std::atomic<std::int64_t>* drawn) {
  Draws draws = make_draws(spec, scenario, drawn);
  std::vector<Dimension> dimensions = resolve(not_drawn(spec.axes, draws), scenario);
  if (!draws.axis.empty()) {
    Dimension& numbered = dimensions.emplace_back(Dimension{.name = draws.axis});
    for (std::int64_t row = 0; row < std::ssize(draws.rows); ++row)
      numbered.values.emplace_back(row);
  }
  if (!spec.definition.environments.empty()) {
    const std::vector<std::string> names = spec.definition.environment_names();
    dimensions.push_back({.name = "env", .values = {names.begin(), names.end()}});
  }
  for (const Axis& axis : scenario.axes) {
    if (contains(dimensions, axis.name, &Dimension::name)) continue;
    if (axis.optional || supplies(draws, axis.name)) continue;
    if (axis.defaults.empty()) {
      throw InputError("axis {0} has no default; pass -a {0}=VALUES{1}", axis.name,
                       spec.fuzzer.defines(axis.name) ? " or --fuzz N" : "");
    }
    dimensions.push_back({.name = axis.name, .values = axis.defaults, .monotone = axis.monotone});
  }
  require_owners(dimensions, scenario);
  std::vector<Exclusion> exclusions =
      map_each(spec.exclusions, [&](const auto& axes) { return resolve(axes, scenario); });
  Grid grid{std::move(dimensions), scenario.constraints, std::move(exclusions), std::move(draws)};
  require_a_case(grid);
  return grid;
}

void require_arms(const Grid& grid, const std::string& what, const std::string& axis) {
  require_known("axis", axis, grid.names(), what + ": ");
  if (const Dimension* const arms = grid.find(axis); arms->values.size() < 2) {
    throw InputError("{} {}: that axis has only the value {}; run with at least two", what, axis,
                     to_text(arms->values[0]));
  }
}

std::int64_t most_threads(const Grid& grid) {
  const Dimension* const threads = grid.find("threads");
  return threads == nullptr ? 1 : std::get<std::int64_t>(std::ranges::max(threads->values));
}

std::string environment_of(const Case& point) { return text_of(point, "env"); }

Case select_case(const Grid& grid, std::string_view text) {
  std::map<std::string, std::string> chosen = parse_selection(grid, text);
  choose_row(grid, grid.draws(), chosen);
  choose_row(grid, grid.configurations(), chosen);
  Case point;
  for (const Dimension& dimension : grid.dimensions()) {
    const auto given = chosen.find(dimension.name);
    const bool is_foreign = !dimension.owners.empty() && chosen.contains("impl") &&
                            !contains(dimension.owners, chosen.at("impl"));
    if (given == chosen.end() && dimension.values.size() > 1 && !is_foreign) {
      throw InputError("--case must say which {0}; add {0}=VALUE, one of {1}", dimension.name,
                       abbreviate(dimension.values));
    }
    const auto value = std::ranges::find_if(dimension.values, [&](const Value& candidate) {
      return given == chosen.end() || is_spelled(candidate, given->second);
    });
    if (value == dimension.values.end()) {
      throw InputError("this run has no {}={}; choose one of {}", dimension.name, given->second,
                       abbreviate(dimension.values));
    }
    point.emplace_back(dimension.name, *value);
  }
  if (const auto reason = grid.skip_reason(point)) {
    throw InputError("{} is skipped ({}); choose another", to_text(point), *reason);
  }
  return point;
}

}  // namespace ksweep
