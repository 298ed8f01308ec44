#include "harness/cases/script_grid.h"

#include <set>

namespace ksweep {
namespace {

/// Up to so many arms are an axis however few of the cases each has, so that they can be compared.
constexpr std::size_t most_sparse_arms = 32;

std::vector<Value> values_in(const Case& row, const std::vector<std::string>& names) {
  return map_each(names, [&](const std::string& name) {
    const Value* const value = find_value(row, name);
    return value == nullptr ? Value{""} : *value;
  });
}

/// The combinations of those labels, each once and in the order of the rows.
std::vector<std::vector<Value>> combinations(const std::vector<Case>& rows,
                                             const std::vector<std::string>& names) {
  std::set<std::vector<Value>> seen;
  std::vector<std::vector<Value>> found;
  for (const Case& row : rows) {
    if (std::vector<Value> values = values_in(row, names); seen.insert(values).second)
      found.push_back(std::move(values));
  }
  return found;
}

/// The labels that are no axes.
std::vector<std::string> listed_labels(const std::vector<Case>& rows,
                                       const std::vector<std::string>& names,
                                       const std::string& arm_axis) {
  std::vector<std::string> listed = filter(names, [&](const std::string& name) {
    const bool is_arm = name == arm_axis && combinations(rows, {name}).size() <= most_sparse_arms;
    return !is_arm && name != "env";
  });
  const std::size_t shapes = combinations(rows, listed).size();
  std::size_t cells = 1;  // Of the axes so far.
  for (const std::string& name : std::vector{listed}) {
    const auto rest = filter(listed, [&](const std::string& other) { return other != name; });
    const std::size_t values = combinations(rows, {name}).size();
    if (cells * values * combinations(rows, rest).size() >= 2 * shapes ||
        names.size() - rest.size() >= max_axes)
      continue;
    cells *= values;
    listed = rest;
  }
  return listed;
}

}  // namespace

ScriptGrid make_script_grid(const std::vector<Case>& rows, const std::string& arm_axis) {
  std::vector<std::string> names;
  for (const Case& row : rows) {
    for (const auto& [name, value] : row) add_once(names, name);
  }
  sort_by(names, [](const std::string& name) { return name == "env"; });
  Draws draws{.columns = listed_labels(rows, names, arm_axis)};
  std::vector<Dimension> axes;
  std::map<std::vector<Value>, std::int64_t> numbers;
  if (!draws.columns.empty()) {
    draws.axis = "case";
    draws.rows = combinations(rows, draws.columns);
    Dimension& numbered = axes.emplace_back(Dimension{.name = draws.axis});
    for (const std::vector<Value>& row : draws.rows)
      numbered.values.emplace_back(numbers.emplace(row, numbers.size()).first->second);
  }
  std::erase_if(names, [&](const std::string& name) { return contains(draws.columns, name); });
  for (const std::string& name : names) {
    // All but the arms count as sizes, by which tables are ordered. No script is ever pruned.
    axes.push_back(
        {.name = name,
         .values = map_each(combinations(rows, {name}), [](auto& one) { return one[0]; }),
         .monotone = name != arm_axis && name != "env"});
  }

  ScriptGrid made{Grid{std::move(axes), {}, {}, draws}, {}};
  std::vector<bool> asked(made.grid.size());
  for (const Case& row : rows) {
    Case point = map_each(
        names, [&](const std::string& name) { return std::pair{name, values_in(row, {name})[0]}; });
    if (!numbers.empty()) point.emplace_back(draws.axis, numbers.at(values_in(row, draws.columns)));
    asked[made.indices.emplace_back(made.grid.index_of(point).value())] = true;
  }
  made.grid.restrict_to(std::move(asked), {});
  return made;
}

}  // namespace ksweep
