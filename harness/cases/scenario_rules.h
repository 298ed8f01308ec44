#pragma once

#include "harness/core/case.h"

namespace ksweep {

/// Whether results use this name, so that no axis, parameter or metric may.
bool is_reserved_name(const std::string& name);

/// The one switch that gives way to a scenario's own axis of its name.
Axis autocast_axis();

/// Throws InputError for a declaration that cannot be swept.
void check_scenario(const ScenarioInfo& scenario);

/// Adds the axes that every scenario has, and checks it.
ScenarioInfo complete_scenario(ScenarioInfo scenario);

}  // namespace ksweep
