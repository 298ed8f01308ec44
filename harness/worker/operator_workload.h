#pragma once

#include <ksweep/scenario.h>

#include "harness/core/call.h"

namespace ksweep {

/// Throws InputError unless some overload fits.
void require_overload(const Call& call);

/// Calls an operator through the dispatcher. Its reference is the same operator in float64.
Workload operator_workload(const Call& call, const Params& params);

}  // namespace ksweep
