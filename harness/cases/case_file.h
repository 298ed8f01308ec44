#pragma once

#include <string>
#include <string_view>

#include "harness/cases/draws.h"
#include "harness/core/case.h"

namespace ksweep {

/// Reads a table whose header names axes of the scenario. Other columns are kept as labels.
/// `name` is what errors call the file.
Draws parse_case_file(std::string_view bytes, const std::string& name,
                      const ScenarioInfo& scenario);

}  // namespace ksweep
