#include "harness/loading/impls.h"

#include <regex>

#include "harness/cases/values.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {

namespace fs = std::filesystem;

void add_impl(Definition& definition, const std::string& flag) {
  const std::size_t equals = flag.find('=');
  const std::string name = flag.substr(0, equals);
  const Definition code{.what = equals == std::string::npos ? "" : flag.substr(equals + 1)};
  if (code.kind() != Definition::Kind::python)
    throw InputError("--impl '{}' must be NAME=FILE.py or NAME=FILE.py:FUNCTION",
                     first_line(flag, 200));
  if (name.size() > 100 || !std::regex_match(name, std::regex{R"([A-Za-z_][-\w.+]*)"}) ||
      parse_value({.name = "impl"}, name) != Value{name}) {
    throw InputError(
        "--impl's name '{}' must be up to 100 letters, digits and _-.+, and start with a letter",
        first_line(name, 100));
  }
  if (contains(keys_of(definition.impls), name))
    throw InputError("--impl names {} twice; rename one", name);
  if (std::error_code absent; !fs::is_regular_file(code.file(), absent))
    throw InputError("--impl {}: there is no file {}; check the path", name, code.file());
  definition.impls.emplace_back(name, fs::absolute(code.file()).lexically_normal().string() +
                                          code.what.substr(code.file().size()));
}

void extend_impl_axis(Spec& spec, ScenarioInfo& scenario) {
  const Definition& definition = spec.definition;
  if (definition.impls.empty()) return;
  const bool is_operator = definition.kind() == Definition::Kind::operation;
  if (!is_operator && definition.kind() != Definition::Kind::python) {
    throw InputError(
        "--impl adds to a Python scenario, a KernelBench problem or an operator, and {} is none; "
        "leave it out",
        scenario.name);
  }
  auto axis = std::ranges::find(scenario.axes, "impl", &Axis::name);
  if (axis == scenario.axes.end())
    axis = scenario.axes.insert(scenario.axes.begin(), choice_axis("impl", {"aten"}));
  if (axis->defaults.empty()) axis->defaults = {"original"};
  axis->optional = false;
  const auto given = std::ranges::find(spec.axes, "impl", &AxisText::name);
  for (const std::string& name : keys_of(definition.impls)) {
    if (contains(axis->defaults, Value{name}))
      throw InputError("--impl {}: the scenario has an impl of that name; choose another", name);
    axis->defaults.emplace_back(name);
    if (axis->kind == Axis::Kind::choice) axis->choices.push_back(name);
    if (given != spec.axes.end()) given->values += "," + name;
  }
}

}  // namespace ksweep
