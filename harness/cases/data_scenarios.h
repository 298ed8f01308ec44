#pragma once

#include "harness/cases/spec.h"
#include "harness/core/case.h"

/// Scenarios that are only text, so that the supervisor knows their axes without a worker.
namespace ksweep {

/// Its axes are `pass`, `dtype`, and the names in its arguments and in the braces of its name.
ScenarioInfo describe_operation(const Definition& definition, const Fuzzer& fuzzer);

/// Its axes are `stmt`, and any name in the code that is given values.
ScenarioInfo describe_statements(const Definition& definition);

/// Makes the values in a built-in operator scenario's file its defaults, in that order.
void adopt_defaults(ScenarioInfo& scenario, const std::vector<AxisText>& defaults);

}  // namespace ksweep
