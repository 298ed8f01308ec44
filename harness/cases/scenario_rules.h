#pragma once

#include "harness/core/case.h"

namespace ksweep {

/// Whether results use this name, so that no axis, parameter or metric may.
bool is_reserved_name(const std::string& name);

/// The one switch that gives way to a scenario's own axis of its name.
Axis autocast_axis();

/// Adds the axes that every scenario has. Throws InputError for a declaration that cannot be swept.
ScenarioInfo complete_scenario(ScenarioInfo scenario);

}  // namespace ksweep
