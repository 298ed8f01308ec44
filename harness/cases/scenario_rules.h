#pragma once

#include "harness/core/case.h"

namespace ksweep {

/// Whether results cannot do without this name, so that no axis, parameter or metric may have it.
/// Any other column of ours gives way to the user's.
bool is_reserved_name(const std::string& name);
/// Whether results have a column of this name, or may have.
bool is_name_of_result(const std::string& name);

/// Throws InputError for a declaration that cannot be swept.
void check_scenario(const ScenarioInfo& scenario);

/// Adds the axes that every scenario has, and checks it.
ScenarioInfo complete_scenario(ScenarioInfo scenario);

}  // namespace ksweep
