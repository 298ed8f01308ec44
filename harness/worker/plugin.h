#pragma once

#include <ksweep/scenario.h>

#include <string>
#include <vector>

#include "harness/core/case.h"

namespace ksweep {

/// The scenarios of a shared library, which stays loaded. Throws InputError.
std::vector<Scenario> load_plugin(const std::string& path);

/// The function of a library that was compiled for --impl. A process can load only one.
Function load_impl(const std::string& path);

ScenarioInfo describe(const Scenario& scenario);

}  // namespace ksweep
