#include "harness/cases/scenario_rules.h"

#include <algorithm>
#include <set>

#include "harness/cases/values.h"
#include "harness/core/columns.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

void check_axis(const Axis& axis) {
  if (axis.name.empty() || !is_word(axis.name)) {
    throw InputError("axis '{}' must be named with letters, digits and _", axis.name);
  }
  if (is_reserved_name(axis.name)) {
    throw InputError("axis {} has the name of a result; rename it", axis.name);
  }
  if (axis.monotone && axis.kind != Axis::Kind::size) {
    throw InputError("axis {} is monotone, so it must be a size", axis.name);
  }
  if (std::set<Value>{axis.defaults.begin(), axis.defaults.end()}.size() < axis.defaults.size()) {
    throw InputError("axis {} repeats a default; give each once", axis.name);
  }
  for (const Value& value : axis.defaults) parse_value(axis, to_text(value));
}

}  // namespace

void check_scenario(const ScenarioInfo& scenario) {
  std::set<std::string> names;
  std::set<std::string> sizes;
  for (const Axis& axis : scenario.axes) {
    check_axis(axis);
    if (!names.insert(axis.name).second) {
      throw InputError("axis {} is declared twice; remove one", axis.name);
    }
    if (axis.kind == Axis::Kind::size) sizes.insert(axis.name);
  }
  for (const Constraint& rule : scenario.constraints) {
    if (!sizes.contains(rule.axis) || !sizes.contains(rule.bound)) {
      throw InputError("the constraint {} <= {} must name two size axes", rule.axis, rule.bound);
    }
  }
}

bool is_reserved_name(const std::string& name) {
  return contains(std::array{"outcome", "time_ms", "draw", "case", "env"}, name);
}

bool is_name_of_result(const std::string& name) {
  return is_reserved_name(name) || contains(result_columns(), name, &Column::name) ||
         name.starts_with("trace_") || name.starts_with("ncu_");
}

ScenarioInfo complete_scenario(ScenarioInfo scenario) {
  using enum Axis::Kind;
  std::vector<Axis> switches{
      {.name = "threads", .kind = size, .defaults = {1}, .help = "PyTorch's CPU threads"},
      {.name = "cache",
       .kind = choice,
       .choices = {"warm", "cold", "rotated"},
       .optional = true,
       .help = "cold flushes the cache before each call, rotated takes turns among copies of the "
               "inputs"},
      {.name = "mkldnn",
       .kind = flag,
       .optional = true,
       .help = "oneDNN on the CPU; on if not given"},
      {.name = "cudnn", .kind = flag, .optional = true, .help = "cuDNN on a GPU; on if not given"},
      {.name = "tf32",
       .kind = flag,
       .optional = true,
       .help = "TF32 in cuBLAS and cuDNN; in cuDNN only if not given"}};
  if (!contains(scenario.axes, "autocast", &Axis::name)) scenario.autocast_is_switch = true;
  if (scenario.autocast_is_switch) {
    switches.push_back({.name = "autocast",
                        .kind = choice,
                        .choices = {"off", "bfloat16", "float16"},
                        .optional = true,
                        .help = "the dtype of autocast around forward; off if not given"});
  }
  for (Axis& axis : switches) {
    // A scenario may choose their defaults, but not their meaning.
    if (const auto own = std::ranges::find(scenario.axes, axis.name, &Axis::name);
        own != scenario.axes.end()) {
      if (!own->defaults.empty()) axis.defaults = own->defaults;
      axis.optional = axis.defaults.empty();
      scenario.axes.erase(own);
    }
    scenario.axes.push_back(std::move(axis));
  }
  try {
    check_scenario(scenario);
  } catch (const InputError& error) {
    throw InputError("scenario {}: {}", scenario.name, error.what());
  }
  return scenario;
}

}  // namespace ksweep
