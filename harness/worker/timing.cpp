#include "harness/worker/timing.h"

#include <algorithm>
#include <chrono>

#include "profiling/nvtx/range.h"

namespace ksweep {
namespace {

Sample time_calls(Device& device, const TimedWork& work, const protocol::Measure& request) {
  const profiling::Range range{"sample"};
  const Nanos hold = is_gated(request.method) ? request.hold : Nanos{};
  if (request.iterations == 0 || !(work.before_call || request.cold)) {
    return device.time(work.loop, request.iterations, hold);
  }
  Sample total;
  for (std::int64_t i = 0; i < request.iterations; ++i) {
    set_stage(device, work, request.cold);
    const Sample one = device.time(work.loop, 1, hold);
    total.elapsed_ns += one.elapsed_ns;
    total.host_ns += one.host_ns;
    total.stray_ns += one.stray_ns;
    total.gave_way = total.gave_way || one.gave_way;
  }
  return total;
}

}  // namespace

void set_stage(Device& device, const TimedWork& work, bool cold) {
  if (work.before_call) work.before_call();
  if (cold) device.flush_cache();
  device.synchronize();
}

protocol::Timings take_samples(Device& device, const TimedWork& work,
                               const protocol::Measure& request) {
  protocol::Timings timings;
  const auto start = std::chrono::steady_clock::now();
  double timed_ns = 0;
  for (std::int64_t i = 0; i < request.samples; ++i) {
    const Sample sample = time_calls(device, work, request);
    timings.elapsed_ns.push_back(sample.elapsed_ns +
                                 (request.method == Method::synchronized ? sample.stray_ns : 0));
    timings.host_ns.push_back(sample.host_ns);
    timings.stray_ns = i == 0 ? sample.stray_ns : std::min(timings.stray_ns, sample.stray_ns);
    timings.gave_way = timings.gave_way || sample.gave_way;
    timed_ns += timings.elapsed_ns.back();
  }
  const std::chrono::duration<double, std::nano> wall = std::chrono::steady_clock::now() - start;
  if (work.before_call || request.cold) timings.untimed_ns = std::max(0.0, wall.count() - timed_ns);
  return timings;
}

}  // namespace ksweep
