#pragma once

#include "harness/sweep/pool.h"

namespace ksweep {

/// Adds to a timed case's record what explains its time: the device's peaks, and its trace and
/// counters if the settings ask for them. `worker` is the one that timed it.
void explain(Record& record, const JobMaker& jobs, const Plan& plan, Pool& pool, Worker& worker);

}  // namespace ksweep
