#include "harness/sweep/explain.h"

#include "harness/core/text.h"
#include "harness/report/trace_report.h"
#include "harness/sweep/run_cases.h"

namespace ksweep {

profiling::Trace trace_case(const Settings& settings, Pool& pool, const std::string& environment,
                            const std::function<Job(Worker&)>& job_for) {
  try {
    Worker& tracer = pool.worker(environment, Pool::tracing_slot);
    profiling::Trace trace = profile_case(tracer, job_for(tracer), settings.timeout);
    if (settings.isolate) tracer.stop();
    return trace;
  } catch (const WorkerUnavailable& error) {  // The case has its time all the same.
    return {.status = profiling::Trace::Status::unavailable,
            .reason = first_line(error.what(), 200)};
  }
}

void explain(Record& record, const JobMaker& jobs, const Plan& plan, Pool& pool, Worker& worker) {
  const Settings& settings = plan.settings;
  pool.peaks().add_to(record, plan.grid.expand(record.point), worker, settings.method);
  if (settings.trace) {
    add_trace(record, trace_case(settings, pool, environment_of(record.point),
                                 [&](Worker&) { return jobs.make(record.point); }));
  }
  if (settings.counters) pool.count(record);
}

}  // namespace ksweep
