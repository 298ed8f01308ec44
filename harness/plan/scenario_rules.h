#pragma once

#include "harness/core/case.h"

namespace ksweep {

/// Adds the axes that every scenario has. Throws InputError for a declaration that cannot be swept.
ScenarioInfo complete_scenario(ScenarioInfo scenario);

}  // namespace ksweep
