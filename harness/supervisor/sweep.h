#pragma once

#include <cstddef>
#include <functional>
#include <map>

#include "harness/plan/plan.h"
#include "harness/supervisor/lease.h"

namespace ksweep {

/// Runs, smallest first, every case of the plan that is not among `finished`, and hands each
/// record to `sink` as soon as it is known. Whatever a case does, the sweep goes on.
void run_sweep(const Plan& plan, const std::map<std::size_t, Record>& finished, Lease& lease,
               const std::function<void(const Record&)>& sink);

}  // namespace ksweep
