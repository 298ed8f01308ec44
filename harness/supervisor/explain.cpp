#include "harness/supervisor/explain.h"

#include "harness/core/text.h"

namespace ksweep {

profiling::Trace profile_case(Lease& lease, const Job& job, Nanos limit, bool outside) {
  using namespace protocol;
  profiling::Trace trace;
  // The second call is the first whose allocations and kernels are those of every later one.
  for (const Request& request : std::initializer_list<Request>{job.request, Measure{}, Measure{},
                                                               Profile{job.cold, outside}}) {
    Reply reply = lease.call(request, limit).reply;
    if (const auto* const failure = std::get_if<Failure>(&reply)) {
      trace = {.status = profiling::Trace::Status::unavailable,
               .reason = to_text(failure->outcome) + ": " + first_line(failure->evidence, 200)};
      break;
    }
    if (auto* const found = std::get_if<profiling::Trace>(&reply)) trace = std::move(*found);
  }
  lease.release(limit);
  return trace;
}

}  // namespace ksweep
