#pragma once

#include <ATen/core/ivalue.h>
#include <ksweep/scenario.h>

#include <string>
#include <vector>

namespace ksweep::native {

/// The scenarios of a shared library, which stays loaded.
std::vector<Scenario> load_plugin(const std::string& path);

/// As the protocol describes a scenario.
c10::IValue describe(const Scenario& scenario);

}  // namespace ksweep::native
