#include "harness/cli/run_spec.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "harness/cli/catalog.h"
#include "harness/cli/programs.h"
#include "harness/core/errors.h"
#include "harness/core/text.h"

namespace ksweep::cli {
namespace {

namespace fs = std::filesystem;

/// A program, a name on PATH, or the prefix of a venv or a conda environment.
fs::path find_interpreter(const std::string& given) {
  // Links stay unresolved: a venv's Python is one, and finds its packages by its own path.
  for (const fs::path& name :
       {fs::path{given} / "bin/python", fs::path{given}, "." / fs::path{given}}) {
    if (const auto found = find_program(name)) return *found;
  }
  throw InputError(fmt::format(
      "--env: '{}' is no Python; give an interpreter or its environment's directory", given));
}

void add_environment(Definition& definition, const std::string& flag) {
  const std::size_t equals = flag.find('=');
  if (equals == 0 || equals == std::string::npos) {
    throw InputError(
        fmt::format("--env '{}' must be NAME=PYTHON, such as nightly=.venv/bin/python", flag));
  }
  const std::string name = flag.substr(0, equals);
  if (std::ranges::count(definition.environment_names(), name) > 0)
    throw InputError(fmt::format("--env names {} twice; rename one", name));
  definition.environments.emplace_back(name, find_interpreter(flag.substr(equals + 1)));
}

}  // namespace

Spec make_spec(const RunOptions& options) {
  if (options.what.empty() && options.statements.empty()) {
    throw InputError("run needs something to time: a name from `ksweep list`, a file, or --stmt");
  }
  Spec spec = options.what.empty() ? Spec{} : find_spec(options.what);
  if (!options.args.empty()) spec.definition.args = options.args;
  if (!options.setup.empty()) spec.definition.setup = options.setup;
  if (!options.statements.empty()) spec.definition.statements = options.statements;
  if (options.fuzz) {
    spec.draws = parse_draw_count("--fuzz", *options.fuzz);
    spec.case_file.clear();
  }
  if (!options.cases.empty()) {
    spec.case_file = options.cases;
    if (!options.fuzz) spec.draws.reset();
  }
  for (const std::string& flag : options.environments) add_environment(spec.definition, flag);
  apply_axis_flags(spec, options.axes);
  for (const SettingKey& key : setting_keys()) {
    const auto given = options.settings.find(key.name);
    if (given != options.settings.end()) key.assign(spec.settings, "--" + key.name, given->second);
  }
  Settings& settings = spec.settings;
  if (settings.compare.empty() && options.environments.size() > 1) settings.compare = "env";
  if (settings.replicates == 0) settings.replicates = settings.compare.empty() ? 1 : 5;
  return spec;
}

}  // namespace ksweep::cli
