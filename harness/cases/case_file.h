#pragma once

#include <string>
#include <string_view>

#include "harness/cases/grid.h"
#include "harness/core/case.h"

namespace ksweep {

struct CaseFile {
  Draws draws;
  std::vector<std::string> warnings;  ///< Of what may not be read as it was meant.
};

/// Reads a table whose header names axes of the scenario. Other columns are kept as labels.
/// `name` is what errors call the file, and `given` are the axes that the sweep gives values.
CaseFile parse_case_file(std::string_view bytes, const std::string& name,
                         const ScenarioInfo& scenario, const std::vector<std::string>& given = {});

}  // namespace ksweep
