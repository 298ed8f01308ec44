#include "harness/loading/catalog.h"

#include "harness/cases/data_scenarios.h"
#include "harness/cases/scenario_rules.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/journal/sources.h"
#include "harness/loading/compile.h"
#include "harness/loading/impls.h"
#include "harness/loading/revision.h"
#include "harness/process/builds.h"
#include "harness/process/worker.h"
#include "harness/recordings/recording.h"
#include "scenarios/descriptions.h"

namespace ksweep {
namespace {

using Kind = Definition::Kind;

std::map<std::string, fs::path> specs_in(const char* folder) {
  const fs::path directory = prefix() / "share/ksweep" / folder;
  std::map<std::string, fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator{directory, error}) {
    if (entry.path().extension() == ".toml") files.emplace(entry.path().stem(), entry.path());
  }
  if (files.empty()) {
    throw MachineError(
        "{} is missing or empty; run ksweep from where it was built, or rebuild it with `make`",
        directory.string());
  }
  return files;
}

std::vector<ScenarioInfo> compiled_scenarios() {
  return {scenarios::describe_householder<ScenarioInfo>(),
          scenarios::describe_matrix_exp<ScenarioInfo>(), scenarios::describe_spin<ScenarioInfo>()};
}

ScenarioInfo describe_built_in(const std::string& name) {
  for (const ScenarioInfo& info : compiled_scenarios()) {
    if (info.name == name) return complete_scenario(info);
  }
  const std::vector<std::string> known = keys_of(built_in_scenarios());
  if (built_in_specs().contains(name)) {
    throw InputError("{} is a spec, and a spec must name a scenario: one of {}", name,
                     join(known, ", "));
  }
  throw InputError(unknown_name("scenario", name, joined(known, keys_of(built_in_specs()))) +
                   ", or give aten::OP or a file");
}

ScenarioInfo adopt_operator_scenario(Spec& spec, const fs::path& path) {
  const Spec base = read_spec(path);
  Definition given = std::exchange(spec.definition, base.definition);
  spec.definition.environments = std::move(given.environments);
  spec.definition.impls = std::move(given.impls);
  spec.definition.swaps = std::move(given.swaps);
  if (spec.fuzzer.empty()) spec.fuzzer = base.fuzzer;
  if (!spec.draws && spec.case_file.empty()) spec.draws = base.draws;
  ScenarioInfo info = describe_operation(base.definition, base.fuzzer);
  adopt_defaults(info, base.axes);
  info.name = path.stem();
  info.summary = base.description;
  return info;
}

/// By the first environment in which the file loads.
protocol::Catalog read_catalog(const Definition& definition, std::shared_ptr<ForkServer>* kept) {
  std::vector<protocol::Failure> failures;
  for (const std::string& environment : definition.environment_names()) {
    const auto server = std::make_shared<ForkServer>(worker_command(definition, environment));
    const protocol::Describe request{definition.code, definition.library, definition.scenario,
                                     definition.on_meta};
    const protocol::Reply reply = server->fork()->call(request, start_limit).reply;
    if (const auto* const catalog = std::get_if<protocol::Catalog>(&reply)) {
      if (kept != nullptr) *kept = server;
      return *catalog;
    }
    failures.push_back(std::get<protocol::Failure>(reply));
  }
  throw LoadError(failures.at(0));
}

ScenarioInfo choose_scenario(const protocol::Catalog& catalog, const std::string& file,
                             const std::string& name) {
  const std::vector<ScenarioInfo>& scenarios = catalog.scenarios;
  std::vector<std::string> known;
  for (const ScenarioInfo& info : scenarios) {
    if (info.name == name || (name.empty() && scenarios.size() == 1))
      return complete_scenario(info);
    known.push_back(info.name);
  }
  if (known.empty()) {
    throw InputError(
        "{0} defines no scenario; docs/reference/writing.md shows how to. If it is a benchmark "
        "that calls a "
        "timer, pass --script {0}",
        file);
  }
  if (!name.empty()) throw InputError(file + ": " + unknown_name("scenario", name, known));
  throw InputError("{0} has several scenarios; write {0}:NAME with one of {1}", file,
                   join(known, ", "));
}

void require_file(const std::string& path) {
  if (std::error_code absent; !fs::is_regular_file(path, absent))
    throw InputError("there is no file {}; check the path", path);
}

/// The file is a source of the run, since with other calls in it the run's total would be
/// another's.
ScenarioInfo adopt_recording(Spec& spec) {
  Definition& definition = spec.definition;
  if (spec.draws || !spec.case_file.empty())
    throw InputError("{} lists its own cases; leave out --fuzz and --cases", definition.what);
  require_file(definition.what);
  require_readable_size(definition.what);
  definition.what = fs::absolute(definition.what).lexically_normal();
  definition = locate(definition);
  definition.sources.push_back(text_source(definition.what));
  return describe_recording(definition);
}

/// A script tells its axes only as it runs.
ScenarioInfo adopt_script(Definition& definition) {
  require_file(definition.what);
  definition.what = fs::absolute(definition.what).lexically_normal();
  definition = locate(definition);
  return {.name = definition.scenario};
}

void refuse_misplaced_parts(const Definition& definition) {
  const Kind kind = definition.kind();
  if (kind != Kind::statement && !(definition.statements.empty() && definition.setup.empty())) {
    throw InputError(
        "--stmt and --setup take the place of a scenario; leave out either {} or those flags",
        definition.what);
  }
  if (kind != Kind::operation && !(definition.args + definition.flops + definition.bytes).empty()) {
    throw InputError("args, flops and bytes describe an operator; name one, such as aten::mm");
  }
}

}  // namespace

std::map<std::string, std::string> built_in_scenarios() {
  std::map<std::string, std::string> found;
  for (const ScenarioInfo& info : compiled_scenarios()) found[info.name] = info.summary;
  for (const auto& [name, path] : specs_in("aten")) found[name] = read_spec(path).description;
  return found;
}

std::map<std::string, fs::path> built_in_specs() { return specs_in("specs"); }

Spec find_spec(const std::string& what) {
  if (const auto specs = built_in_specs(); specs.contains(what)) return read_spec(specs.at(what));
  return lower(what).ends_with(".toml") ? read_spec(what) : Spec{.definition = {.what = what}};
}

void keep_caller(Definition& definition, const Header& stored) {
  if (!definition.calls_operators() || definition.needs_python() ||
      stored.plan.definition.needs_python())
    return;
  const bool from_cpp =
      is_called_from_cpp(stored) && find_build(BuildPart::native).why_unbuildable.empty();
  definition.library = from_cpp ? scenario_library() : "";
}

Command worker_command(const Definition& definition, const std::string& environment) {
  for (const auto& [name, python] : definition.environments) {
    if (name == environment && !python.empty()) return worker_in(python, /*for_python=*/true);
  }
  if (definition.library.empty()) return worker_in(own_python(), /*for_python=*/true);
  require_build(BuildPart::native);
  return worker_in(python_of_library(), /*for_python=*/false);
}

Definition locate_again(const Header& header) {
  Definition definition = locate(header.plan.definition);
  if (definition.against) locate_revision(definition);
  keep_caller(definition, header);
  return definition;
}

Definition locate(Definition definition) {
  const Kind kind = definition.kind();
  definition.code = kind == Kind::recording ? "" : definition.file();
  definition.scenario = kind == Kind::statement ? "stmt" : definition.name_in_file();
  if (kind == Kind::script) definition.scenario = fs::path{definition.what}.stem();
  if (!definition.code.empty()) require_file(definition.code);
  definition.sources.clear();
  locate_impls(definition);
  // An operator is not worth a build, since Python can call it too.
  const bool from_python = definition.needs_python() ||
                           (definition.calls_operators() && !find_build(BuildPart::native).built);
  definition.library = from_python ? "" : scenario_library();
  if (kind == Kind::python || kind == Kind::statement || kind == Kind::script ||
      definition.calls_operators())
    return definition;
  if (definition.names_interpreters()) {
    throw InputError(
        definition.what +
        " is C++, and runs only in the PyTorch that ksweep was built with; leave out --env");
  }
  if (kind == Kind::source) {
    const Compiled compiled = compile_plugin(definition.code);
    definition.code = compiled.library;
    append(definition.sources, compiled.sources);
  }
  if (kind == Kind::built_in) {
    definition.code = find_build(BuildPart::native).directory / "lib/ksweep/scenarios/built_in.so";
    definition.scenario = definition.what;
  }
  return definition;
}

ScenarioInfo load_scenario(Spec& spec, std::shared_ptr<ForkServer>* kept) {
  Definition& definition = spec.definition;
  refuse_misplaced_parts(definition);
  if (definition.kind() == Kind::recording) return adopt_recording(spec);
  if (definition.script) return adopt_script(definition);
  ScenarioInfo info;
  if (const std::string file = definition.file(); !file.empty()) {
    const std::string path = fs::absolute(file).lexically_normal();
    definition.what.replace(0, file.size(), path);
    definition = locate(definition);
    info = choose_scenario(read_catalog(definition, kept), file, definition.scenario);
    definition.scenario = info.name;
    definition.what = path + ":" + info.name;
    return info;
  }
  if (definition.kind() == Kind::statement) {
    info = describe_statements(definition);
  } else if (definition.kind() == Kind::operation) {
    info = describe_operation(definition, spec.fuzzer);
  } else if (const auto files = specs_in("aten"); files.contains(definition.what)) {
    info = adopt_operator_scenario(spec, files.at(definition.what));
  } else {
    info = describe_built_in(definition.what);
  }
  definition = locate(definition);
  return info;
}

}  // namespace ksweep
