#include "harness/sampling/busy_time.h"

#include <algorithm>
#include <set>
#include <utility>

namespace ksweep {
namespace {

using profiling::Trace;

/// The busy time from each mark to the next, and after the last.
std::vector<double> between_marks(std::vector<Trace::Event> events) {
  std::ranges::sort(events, {}, &Trace::Event::start_ns);
  std::vector<double> busy;
  std::int64_t busy_until = 0;
  for (const Trace::Event& event : events) {
    if (event.lane == events[0].lane) {
      busy.push_back(0);
      continue;
    }
    const std::int64_t start = std::max(busy_until, event.start_ns);
    busy_until = std::max(busy_until, event.start_ns + event.duration_ns);
    busy.back() += static_cast<double>(busy_until - start);
  }
  return busy;
}

}  // namespace

bool uses_several_streams(const Trace& trace) {
  std::set<std::int64_t> lanes;
  for (const Trace::Event& event : trace.events) lanes.insert(event.lane);
  return lanes.size() > 2;  // One has the marks.
}

std::string read_busy_times(const protocol::Measure& request, protocol::Timings& timings) {
  Trace trace = std::exchange(timings.trace, std::nullopt).value();
  if (trace.status != Trace::Status::complete) return trace.reason;
  const std::vector<double> busy = between_marks(std::move(trace.events));
  const std::int64_t stretches =
      request.one_by_one ? std::max<std::int64_t>(request.iterations, 1) : 1;
  if (std::ssize(busy) != 1 + (2 * stretches * request.samples))
    return "the trace does not show where each sample begins and ends";
  std::size_t next = 1;
  for (double& elapsed_ns : timings.elapsed_ns) {
    const double whole_ns = std::exchange(elapsed_ns, 0);
    for (std::int64_t i = 0; i < stretches; ++i, next += 2) elapsed_ns += busy[next];
    timings.untimed_ns += std::max(0.0, whole_ns - elapsed_ns);
  }
  return "";
}

}  // namespace ksweep
