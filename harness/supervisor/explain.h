#pragma once

#include "harness/plan/requests.h"
#include "harness/supervisor/lease.h"

namespace ksweep {

/// Prepares a case, warms it up, and makes one call for a profiler. A failure of any of that
/// makes the trace unavailable.
profiling::Trace profile_case(Lease& lease, const Job& job, Nanos limit, bool outside = false);

}  // namespace ksweep
