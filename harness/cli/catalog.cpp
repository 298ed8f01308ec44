#include "harness/cli/catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/supervisor/lease.h"
#include "harness/supervisor/worker_process.h"

namespace ksweep::cli {
namespace {

namespace fs = std::filesystem;

fs::path prefix() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

std::map<std::string, fs::path> files_by_stem(const fs::path& directory, const char* extension) {
  std::map<std::string, fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator{directory, error}) {
    if (entry.path().extension() == extension) files.emplace(entry.path().stem(), entry.path());
  }
  if (files.empty()) {
    throw MachineError(fmt::format(
        "{} is missing or empty; run ksweep from where it was built, or rebuild it with `make`",
        directory.string()));
  }
  return files;
}

/// Where the path ends in PLUGIN.so or PLUGIN.so:NAME; npos for anything else.
std::size_t plugin_path_end(const std::string& name) {
  if (name.ends_with(".so")) return name.size();
  const std::size_t found = name.rfind(".so:");
  return found == std::string::npos ? found : found + 3;
}

FoundScenario find_in_plugin(const fs::path& plugin, const std::string& name,
                             const Launcher& launcher) {
  if (std::error_code error; !fs::is_regular_file(plugin, error)) {
    throw InputError(fmt::format("there is no plugin {}; check the path", plugin.string()));
  }
  const protocol::Reply reply =
      launcher()->call(protocol::Describe{.source = plugin}, start_limit).reply;
  if (const auto* const failure = std::get_if<protocol::Failure>(&reply)) {
    throw InputError(failure->evidence);
  }
  const std::vector<ScenarioInfo>& scenarios = std::get<protocol::Catalog>(reply).scenarios;
  std::vector<std::string> known;
  for (const ScenarioInfo& info : scenarios) {
    if (info.name == name || (name.empty() && scenarios.size() == 1)) return {info, plugin};
    known.push_back(info.name);
  }
  if (!name.empty()) throw InputError(unknown_name("scenario", name, known));
  throw InputError(fmt::format("{0} has several scenarios; write {0}:NAME with one of {1}",
                               plugin.string(), join(known, ", ")));
}

}  // namespace

fs::path worker_program() { return prefix() / "lib/ksweep/ksweep-worker"; }

Launcher worker_launcher(const Interrupts& interrupts) {
  return [&interrupts, keeper = prefix() / "lib/ksweep/ksweep-keeper",
          command = std::vector{worker_program().string()}] {
    return std::make_unique<WorkerProcess>(keeper, command, interrupts);
  };
}

std::vector<FoundScenario> built_in_scenarios() {
  std::vector<FoundScenario> found;
  for (auto [stem, path] : files_by_stem(prefix() / "lib/ksweep/scenarios", ".json")) {
    const protocol::Reply manifest = protocol::decode_reply(read_file(path));
    for (const ScenarioInfo& info : std::get<protocol::Catalog>(manifest).scenarios) {
      found.push_back({.info = info, .plugin = path.replace_extension(".so"), .built_in = true});
    }
  }
  std::ranges::sort(found, {}, [](const FoundScenario& scenario) { return scenario.info.name; });
  return found;
}

std::map<std::string, fs::path> built_in_specs() {
  return files_by_stem(prefix() / "share/ksweep/specs", ".toml");
}

Spec find_spec(const std::string& what) {
  if (const auto specs = built_in_specs(); specs.contains(what)) return read_spec(specs.at(what));
  if (!lower(what).ends_with(".toml")) return {.scenario = what};
  Spec spec = read_spec(what);
  if (plugin_path_end(spec.scenario) != std::string::npos) {
    spec.scenario = fs::path{what}.parent_path() / spec.scenario;
  }
  return spec;
}

FoundScenario find_scenario(const std::string& name, const Launcher& launcher) {
  if (const std::size_t end = plugin_path_end(name); end != std::string::npos) {
    return find_in_plugin(fs::absolute(name.substr(0, end)).lexically_normal(),
                          name.substr(std::min(end + 1, name.size())), launcher);
  }
  std::vector<std::string> known;
  for (FoundScenario& scenario : built_in_scenarios()) {
    if (scenario.info.name == name) return std::move(scenario);
    known.push_back(scenario.info.name);
  }
  const auto specs = built_in_specs();
  if (specs.contains(name)) {
    throw InputError(fmt::format("{} is a spec, and a spec must name a scenario: one of {}", name,
                                 join(known, ", ")));
  }
  for (const auto& [spec, path] : specs) known.push_back(spec);
  throw InputError(unknown_name("scenario", name, known) + ", or give a SPEC.toml");
}

}  // namespace ksweep::cli
