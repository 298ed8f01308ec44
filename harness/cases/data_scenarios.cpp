#include "harness/cases/data_scenarios.h"

#include <algorithm>

#include "harness/cases/scenario_rules.h"
#include "harness/cases/values.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/expression/descriptors.h"

namespace ksweep {
namespace {

Axis any_dtype() {
  return choice_axis("dtype", {dtype_names.begin(), dtype_names.end()}, "type of the inputs");
}

void add_axis(std::vector<Axis>& axes, Axis axis) {
  if (!contains(axes, axis.name, &Axis::name)) axes.push_back(std::move(axis));
}

}  // namespace

ScenarioInfo describe_operation(const Definition& definition, const Fuzzer& fuzzer) {
  ScenarioInfo info{.name = definition.what, .axes = {pass_axis(), any_dtype()}};
  if (const std::size_t brace = definition.what.find('{'); brace != std::string::npos) {
    for (const std::string& name :
         identifiers_in(definition.what.substr(brace, definition.what.find('}') - brace))) {
      add_axis(info.axes, {.name = name, .help = "the operator"});
    }
  }
  for (const std::string& text : {definition.args, definition.flops, definition.bytes}) {
    for (Axis& axis : axes_named_in(parse_arguments(text))) {
      const bool is_tensor = contains(fuzzer.tensors, axis.name, &FuzzedTensor::name);
      if (!is_tensor && axis.name != "fuzzed" && axis.name != "itemsize")
        add_axis(info.axes, std::move(axis));
    }
  }
  return complete_scenario(std::move(info));
}

ScenarioInfo describe_statements(const Definition& definition) {
  Axis statements = choice_axis("stmt", definition.statements);
  for (const std::string& text : definition.statements) {
    if (!contains(statements.defaults, Value{text})) statements.defaults.emplace_back(text);
  }
  ScenarioInfo info = complete_scenario({.name = "stmt", .axes = {std::move(statements)}});
  std::string code = definition.setup;
  for (const std::string& text : definition.statements) code += "\n" + text;
  for (const std::string& name : identifiers_in(code)) {
    if (is_reserved_name(name) || name == "device" || name == "torch" || name == "pass") continue;
    Axis axis = name == "dtype" ? any_dtype() : Axis{.name = name};
    axis.defaults.clear();
    axis.optional = true;
    if (name == "autocast") {
      std::erase_if(info.axes, [&](const Axis& one) { return one.name == name; });
      info.autocast_is_switch = false;
    }
    add_axis(info.axes, std::move(axis));
  }
  return info;
}

void adopt_defaults(ScenarioInfo& scenario, const std::vector<AxisText>& defaults) {
  for (const AxisText& text : defaults) {
    const auto axis = std::ranges::find(scenario.axes, text.name, &Axis::name);
    if (axis == scenario.axes.end())
      throw InputError(text.origin + "no argument uses " + text.name);
    axis->defaults = parse_values(*axis, text);
  }
}

}  // namespace ksweep
