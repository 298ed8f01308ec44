#pragma once

#include "harness/plan/plan.h"
#include "harness/supervisor/station.h"

namespace ksweep {

/// Takes a record as soon as it is known. One that `replaces` another was timed anew, so that its
/// cell has one method.
using Sink = std::function<void(const Record& record, bool replaces)>;

/// Runs, smallest first, every case of the plan that is not among `finished`. Whatever a case
/// does, the sweep goes on.
void run_sweep(const Plan& plan, const std::map<std::size_t, Record>& finished, Station& station,
               const Sink& sink);

}  // namespace ksweep
