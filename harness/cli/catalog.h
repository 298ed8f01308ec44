#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "harness/plan/spec.h"
#include "harness/supervisor/interrupts.h"
#include "harness/supervisor/worker.h"

/// Finds scenarios, specs and workers. What ksweep ships lies relative to its executable.
namespace ksweep::cli {

struct FoundScenario {
  ScenarioInfo info;
  std::filesystem::path plugin;
  bool built_in = false;
};

std::filesystem::path worker_program();
Launcher worker_launcher(const Interrupts& interrupts);

/// From the manifests that the build wrote, so that no worker need start.
std::vector<FoundScenario> built_in_scenarios();
std::map<std::string, std::filesystem::path> built_in_specs();

/// The spec that WHAT names, or an empty one for the scenario that it names.
Spec find_spec(const std::string& what);
/// A built-in name, PLUGIN.so or PLUGIN.so:NAME. Only a plugin needs a worker to describe it.
FoundScenario find_scenario(const std::string& name, const Launcher& launcher);

}  // namespace ksweep::cli
