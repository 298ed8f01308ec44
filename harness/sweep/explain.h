#pragma once

#include "harness/sweep/pool.h"

namespace ksweep {

/// Adds to a timed case's record what explains its time: the device's peaks, and its trace and
/// counters if the settings ask for them. `worker` is the one that timed it.
void explain(Record& record, const JobMaker& jobs, const Plan& plan, Pool& pool, Worker& worker);

/// Traces a case in the pool's tracing worker, for which `job_for` gives the job.
profiling::Trace trace_case(const Settings& settings, Pool& pool, const std::string& environment,
                            const std::function<Job(Worker&)>& job_for);

}  // namespace ksweep
