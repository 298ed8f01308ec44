#include "harness/timer/timing.h"

#include <sys/resource.h>

#include <algorithm>
#include <ctime>

#include "profiling/cupti/tracer.h"
#include "profiling/nvtx/range.h"

namespace ksweep {
namespace {

double cpu_ns(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return (1e9 * static_cast<double>(time.tv_sec)) + static_cast<double>(time.tv_nsec);
}

rusage usage_of(int who) {
  rusage usage{};
  ::getrusage(who, &usage);
  return usage;
}

std::int64_t preemptions_of_other_threads() {
  return usage_of(RUSAGE_SELF).ru_nivcsw - usage_of(RUSAGE_THREAD).ru_nivcsw;
}

/// What the scheduler has given the calling thread so far.
struct Usage {
  rusage switches = usage_of(RUSAGE_THREAD);
  double thread_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
  Clock::time_point time = Clock::now();
};

void add_lost_shares(protocol::Timings& timings, const Usage& before, const Usage& after) {
  const double lost = std::max(
      0.0, 1 - ((after.thread_ns - before.thread_ns) / nanoseconds_since(before.time, after.time)));
  const bool preempted = after.switches.ru_nivcsw != before.switches.ru_nivcsw;
  const bool slept = after.switches.ru_nvcsw != before.switches.ru_nvcsw;
  timings.preempted.push_back(preempted ? lost : 0);
  timings.off_core.push_back(preempted || !slept ? lost : 0);
}

Sample time_stretch(Device& device, const Loop& loop, std::int64_t calls,
                    const protocol::Measure& request) {
  if (request.method != Method::cupti) return device.time(loop, calls, request.hold);
  device.mark();
  const Clock::time_point start = Clock::now();
  loop(calls);
  const double host_ns = nanoseconds_since(start);
  device.mark();
  return {.elapsed_ns = nanoseconds_since(start), .host_ns = host_ns};
}

Sample time_calls(Device& device, const TimedWork& work, const protocol::Measure& request) {
  const profiling::Range range{"sample"};
  if (request.iterations == 0 || !(work.before_call || request.one_by_one)) {
    if (request.rotated && request.method == Method::graph) prepare_call(device, work, true);
    return time_stretch(device, work.loop, request.iterations, request);
  }
  Sample total;
  for (std::int64_t i = 0; i < request.iterations; ++i) {
    prepare_call(device, work, request.cold);
    const Sample one = time_stretch(device, work.loop, 1, request);
    total.elapsed_ns += one.elapsed_ns;
    total.host_ns += one.host_ns;
    total.stray_ns += one.stray_ns;
    total.overrun_ns += one.overrun_ns;
    total.started_early = total.started_early || one.started_early;
  }
  return total;
}

}  // namespace

void prepare_call(Device& device, const TimedWork& work, bool cold) {
  if (work.before_call) work.before_call();
  if (cold) device.flush_cache();
  device.synchronize();
}

protocol::Timings take_samples(Device& device, const TimedWork& work,
                               const protocol::Measure& request) {
  protocol::Timings timings;
  const Clock::time_point start = Clock::now();
  double timed_ns = 0;
  const double process_ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
  const std::int64_t others = preemptions_of_other_threads();
  const Usage first;
  Usage latest = first;
  for (std::int64_t i = 0; i < request.samples; ++i) {
    const Sample sample = time_calls(device, work, request);
    if (work.after_sample) work.after_sample();
    const Usage before = std::exchange(latest, {});
    add_lost_shares(timings, before, latest);
    timings.elapsed_ns.push_back(sample.elapsed_ns);
    timings.host_ns.push_back(sample.host_ns);
    if (device.is_gpu()) {
      timings.stray_ns.push_back(sample.stray_ns);
      timings.overrun_ns.push_back(sample.overrun_ns);
    }
    timings.started_early = timings.started_early || sample.started_early;
    timed_ns += timings.elapsed_ns.back();
  }
  timings.others_preempted = preemptions_of_other_threads() > others;
  timings.thread_cpu_ns = latest.thread_ns - first.thread_ns;
  timings.process_cpu_ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - process_ns;
  if (work.before_call || request.one_by_one)
    timings.untimed_ns = std::max(0.0, nanoseconds_since(start) - timed_ns);
  return timings;
}

protocol::Timings take_traced_samples(Device& device, const TimedWork& work,
                                      const protocol::Measure& request) {
  // These stand if CUPTI is unavailable, and the work is never called.
  const std::vector<double> zeros(request.samples);
  protocol::Timings timings{.elapsed_ns = zeros, .host_ns = zeros};
  profiling::Trace trace = profiling::trace_gpu([&] {
    device.mark();  // So that one comes first, even before untimed work.
    timings = take_samples(device, work, request);
  });
  timings.trace = std::move(trace);
  return timings;
}

}  // namespace ksweep
