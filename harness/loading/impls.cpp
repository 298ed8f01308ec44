#include "harness/loading/impls.h"

#include <regex>
#include <sstream>

#include "harness/cases/scenario_rules.h"
#include "harness/cases/values.h"
#include "harness/core/call.h"
#include "harness/core/console.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/expression.h"
#include "harness/journal/sources.h"
#include "harness/loading/compile.h"
#include "harness/loading/functions.h"

namespace ksweep {
namespace {

using Kind = Definition::Kind;

/// Whether an impl is given as package.module:function, and not by a file.
bool names_a_module(const std::string& text) {
  const std::vector<std::string> parts = split(text, ':');
  return Definition{.what = text}.kind() == Kind::built_in && parts.size() == 2 &&
         std::ranges::all_of(parts,
                             [](const auto& part) { return !part.empty() && is_word(part, "."); });
}

/// The one wanted; else that of the impl's name, or the only one.
std::string choose_function(const std::string& name, const Definition& code) {
  const std::string text = read_input_file(code.file());
  const std::vector<std::string> functions = functions_over_tensors(text);
  std::string wanted = code.name_in_file().empty() ? name : code.name_in_file();
  for (const std::string& function : functions) {
    if (("::" + function).ends_with("::" + wanted)) return function;
  }
  if (code.name_in_file().empty() && functions.size() == 1) return functions[0];
  // It may be static, or come from a macro.
  if (!code.name_in_file().empty() && contains(identifiers_in(text), wanted)) return wanted;
  throw InputError("{} has {}; write --impl {}=FILE:FUNCTION{}", code.file(),
                   code.name_in_file().empty()
                       ? counted(functions.size(), "function") + " over tensors"
                       : "no function " + first_line(wanted, 100),
                   name, functions.empty() ? "" : " with one of " + join(functions, ", "));
}

void require_a_fit(const Definition& definition, const std::string& name, Kind kind) {
  const Kind scenario = definition.kind();
  if (scenario != Kind::python && contains(definition.swaps, name)) {
    throw InputError(
        "--swap {} changes a model as it runs, so it needs the model's .py scenario; {}", name,
        scenario == Kind::recording ? "for recorded calls, write --impl" : "give that file");
  }
  if (scenario == Kind::statement)
    throw InputError(
        "--impl needs a scenario or an operator; to race statements, give another --stmt in its "
        "place");
  if (kind == Kind::python && scenario != Kind::python && !definition.calls_operators()) {
    throw InputError(
        "--impl {} is Python, and {} runs in C++; give a .cpp or .cu file, or leave it out", name,
        definition.what);
  }
  if (kind == Kind::source && definition.names_interpreters()) {
    throw InputError(
        "--impl {} is C++, and runs only in the PyTorch that ksweep was built with; leave out "
        "--env",
        name);
  }
}

/// An axis of added impls alone, which the scenario lacks, is passed to their functions.
void add_impl_parameters(Spec& spec, ScenarioInfo& scenario) {
  Definition& definition = spec.definition;
  const auto is_added = std::bind_front(&Definition::adds_impl, &definition);
  for (const AxisText& axis : spec.axes) {
    if (axis.owners.empty() || !std::ranges::all_of(axis.owners, is_added) ||
        contains(scenario.axes, axis.name, &Axis::name))
      continue;
    if (const auto swap = std::ranges::find_first_of(axis.owners, definition.swaps);
        swap != axis.owners.end())
      throw InputError("{}.{}: a swap takes no parameters; give each variant a file of its own",
                       *swap, axis.name);
    if (definition.kind() != Kind::python && !definition.calls_operators()) {
      throw InputError(
          "{} is not an axis of {}, whose impls take only its inputs; declare it in the scenario",
          axis.name, scenario.name);
    }
    scenario.axes.push_back({.name = axis.name});
    definition.impl_parameters.push_back(axis.name);
  }
  check_scenario(scenario);
}

/// The first line says what the first error is.
std::string evidence_of(const std::string& file, const CompileError& error) {
  for (const std::string& line : split(error.output(), '\n')) {
    if (has_text(line, "error"))
      return fmt::format("{} did not compile: {}\n{}", fs::path{file}.filename().string(), line,
                         error.output());
  }
  return error.what();
}

/// Those of a Python file that nothing else in it names.
std::vector<std::string> uncalled_functions(const Definition& code) {
  if (code.kind() != Kind::python) return {};
  std::vector<std::string> names;
  std::string rest;
  std::istringstream lines{read_input_file(code.file())};
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string> words =
        line.starts_with("def ") ? identifiers_in(line) : std::vector<std::string>{};
    if (words.size() > 1) names.push_back(words[1]);
    if (words.empty()) rest += line + "\n";
  }
  const std::vector<std::string> used = identifiers_in(rest);
  return filter(names, [&](const std::string& name) { return !contains(used, name); });
}

void require_new_name(const Definition& definition, const char* flag, const std::string& name) {
  if (name.size() > 100 || !std::regex_match(name, std::regex{R"([A-Za-z_][-\w.+]*)"}) ||
      parse_value({.name = "impl"}, name) != Value{name}) {
    throw InputError(
        "{}'s name '{}' must be up to 100 letters, digits and _-.+, and start with a letter", flag,
        first_line(name, 100));
  }
  if (definition.adds_impl(name)) throw InputError("{} names {} twice; rename one", flag, name);
}

void add_file(Definition& definition, const char* flag, const std::string& name,
              const Definition& code) {
  if (std::error_code absent; !fs::is_regular_file(code.file(), absent))
    throw InputError("{} {}: there is no file {}; check the path", flag, name, code.file());
  definition.impls.emplace_back(name, fs::absolute(code.file()).lexically_normal().string() +
                                          code.what.substr(code.file().size()));
}

}  // namespace

void add_impl(Definition& definition, const std::string& flag) {
  const std::size_t equals = flag.find('=');
  const std::string name = flag.substr(0, equals);
  const Definition code{.what = equals == std::string::npos ? "" : flag.substr(equals + 1)};
  const bool is_module = names_a_module(code.what);
  if (code.kind() != Kind::python && code.kind() != Kind::source && !is_module) {
    throw InputError(
        "--impl '{}' must be NAME=FILE or NAME=FILE:FUNCTION, with a .py, .cpp or .cu file, or "
        "NAME=package.module:function",
        first_line(flag, 200));
  }
  require_new_name(definition, "--impl", name);
  if (is_module) {
    definition.impls.emplace_back(name, code.what);
  } else {
    add_file(definition, "--impl", name, code);
  }
}

void add_swap(Definition& definition, const std::string& flag) {
  const std::size_t equals = flag.find('=');
  if (equals == std::string::npos || !flag.ends_with(".py"))
    throw InputError("--swap '{}' must be NAME=FILE.py, such as mine=fused.py",
                     first_line(flag, 200));
  const std::string name = flag.substr(0, equals);
  require_new_name(definition, "--swap", name);
  add_file(definition, "--swap", name, {.what = flag.substr(equals + 1)});
  definition.swaps.push_back(name);
}

void locate_impls(Definition& definition) {
  for (const auto& [name, text] : definition.impls) {
    const Definition code{.what = text};
    require_a_fit(definition, name, names_a_module(text) ? Kind::python : code.kind());
    definition.impl_code[name] = text;
    if (names_a_module(text)) {
      definition.impl_operators[name] = text.substr(text.find_last_of(":.") + 1);
      continue;
    }
    std::vector<Source> sources{text_source(code.file())};
    std::string function = code.name_in_file();
    try {
      // Only a stored run can name a file that is gone, and its other impls still replay.
      if (code.kind() == Kind::source && fs::exists(code.file())) {
        function = choose_function(name, code);
        const Compiled compiled = compile_impl(code.file(), function);
        definition.impl_code[name] = compiled.library;
        sources = compiled.sources;
      }
    } catch (const CompileError& error) {
      definition.impl_errors[name] = evidence_of(code.file(), error);
    }
    if (!function.empty()) definition.impl_operators[name] = base_name(function);
    for (Source& source : sources) source.impl = name;
    append(definition.sources, sources);
  }
}

void warn_of_idle_functions(const Definition& definition,
                            const std::vector<std::string>& operators) {
  const std::vector<std::string> known = map_each(operators, base_name);
  for (const auto& [impl, text] : definition.impls) {
    const std::vector<std::string> names = definition.impl_operators.contains(impl)
                                               ? std::vector{definition.impl_operators.at(impl)}
                                               : uncalled_functions({.what = text});
    for (const std::string& name : names) {
      if (contains(known, name)) continue;
      const std::string guess = nearest_name(name, known);
      tell(fmt::format(
          "warning: --impl {}: {} is named after no recorded operator, and replaces nothing{}",
          impl, name, guess.empty() ? "" : "; did you mean " + guess + "?"));
    }
  }
}

void extend_impl_axis(Spec& spec, ScenarioInfo& scenario) {
  const Definition& definition = spec.definition;
  auto axis = std::ranges::find(scenario.axes, "impl", &Axis::name);
  if (definition.impls.empty()) {
    if (axis != scenario.axes.end() || contains(spec.axes, "impl", &AxisText::name)) return;
    for (const AxisText& owned : spec.axes) {
      if (!owned.owners.empty())
        throw InputError(
            "{0}.{1} belongs to the impl '{0}', and there is none; add --impl {0}=FILE",
            owned.owners[0], owned.name);
    }
    return;
  }
  if (axis == scenario.axes.end()) {
    axis =
        scenario.axes.insert(scenario.axes.begin(), choice_axis("impl", {definition.own_impl()}));
  }
  if (axis->defaults.empty()) {
    axis->defaults = {definition.own_impl()};
    if (axis->kind == Axis::Kind::choice) add_once(axis->choices, definition.own_impl());
  }
  axis->optional = false;
  const auto given = std::ranges::find(spec.axes, "impl", &AxisText::name);
  for (const std::string& name : keys_of(definition.impls)) {
    if (contains(axis->defaults, Value{name}))
      throw InputError("--impl {}: the scenario has an impl of that name; choose another", name);
    axis->defaults.emplace_back(name);
    if (axis->kind == Axis::Kind::choice) axis->choices.push_back(name);
    if (given != spec.axes.end()) given->items.push_back(name);
  }
  add_impl_parameters(spec, scenario);
}

}  // namespace ksweep
