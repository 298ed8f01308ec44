#include "harness/worker/plugin.h"

#include <dlfcn.h>

#include "harness/core/errors.h"
#include "harness/plan/scenario_rules.h"

namespace ksweep {
namespace {

template <typename Signature>
Signature* entry_point(void* library, const char* name, const std::string& path) {
  if (void* const symbol = ::dlsym(library, name)) return reinterpret_cast<Signature*>(symbol);
  throw InputError(path + " is not a ksweep plugin; add KSWEEP_SCENARIOS(...) to its source");
}

}  // namespace

std::vector<Scenario> load_plugin(const std::string& path) {
  void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const std::string remedy = std::string{". Rebuild it against "} + plugin_abi;
  if (library == nullptr) throw InputError(std::string{"cannot load "} + ::dlerror() + remedy);
  const std::string abi = entry_point<const char*()>(library, "ksweep_plugin_abi", path)();
  if (abi != plugin_abi) throw InputError(path + " was built against " + abi + remedy);
  std::vector<Scenario> scenarios;
  entry_point<void(std::vector<Scenario>*)>(library, "ksweep_plugin_scenarios", path)(&scenarios);
  return scenarios;
}

ScenarioInfo describe(const Scenario& scenario) {
  if (!scenario.prepare) throw InputError("scenario " + scenario.name + " needs a .prepare");
  return complete_scenario({.name = scenario.name,
                            .summary = scenario.summary,
                            .axes = scenario.axes,
                            .constraints = scenario.constraints});
}

}  // namespace ksweep
