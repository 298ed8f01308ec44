#include "harness/worker/timing.h"

#include <algorithm>
#include <chrono>

namespace ksweep {
namespace {

Sample time_calls(Device& device, const TimedWork& work, std::int64_t calls) {
  if (!work.before_call) return device.time(work.loop, calls);
  Sample total;
  for (std::int64_t i = 0; i < calls; ++i) {
    work.before_call();
    const Sample one = device.time(work.loop, 1);
    total.elapsed_ns += one.elapsed_ns;
    total.host_ns += one.host_ns;
  }
  return total;
}

}  // namespace

void warm_up(Device& device, const TimedWork& work, std::int64_t calls) {
  time_calls(device, work, calls);
}

protocol::Timings take_samples(Device& device, const TimedWork& work,
                               const protocol::Measure& request) {
  protocol::Timings timings;
  const auto start = std::chrono::steady_clock::now();
  double timed_ns = 0;
  for (std::int64_t i = 0; i < request.samples; ++i) {
    const Sample sample = time_calls(device, work, request.iterations);
    timings.elapsed_ns.push_back(sample.elapsed_ns);
    timings.host_ns.push_back(sample.host_ns);
    timed_ns += sample.elapsed_ns;
  }
  const std::chrono::duration<double, std::nano> wall = std::chrono::steady_clock::now() - start;
  if (work.before_call) timings.untimed_ns = std::max(0.0, wall.count() - timed_ns);
  return timings;
}

}  // namespace ksweep
