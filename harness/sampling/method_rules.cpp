#include "harness/sampling/method_rules.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/sampling/statistics.h"

namespace ksweep {
namespace {

/// No kernel is this short, even in a graph.
constexpr double least_kernel_ns = 300;
/// By how much a launch may take longer to reach the GPU than an event does.
constexpr double launch_latency_ns = 20e3;

double calls_in(const Reading& reading) { return static_cast<double>(reading.request.iterations); }

}  // namespace

double Reading::host_ns_per_call() const { return median(timings.host_ns) / calls_in(*this); }

double Reading::overrun_ns() const { return median(timings.overrun_ns); }

void Reading::count_as(Method method) {
  request.method = method;
  for (std::size_t i = 0; method == Method::synchronized && i < timings.stray_ns.size(); ++i) {
    timings.elapsed_ns[i] += timings.stray_ns[i];
    timings.untimed_ns = std::max(0.0, timings.untimed_ns - timings.stray_ns[i]);
  }
}

std::optional<MethodLimit> fallback_for(const Reading& reading, const TimerCosts& costs) {
  const Method method = reading.request.method;
  const protocol::Timings& timings = reading.timings;
  if (method == Method::synchronized || method == Method::cupti) return std::nullopt;
  if (timings.started_early)
    return MethodLimit{Method::events, "it waits for the GPU or fills the launch queue"};

  const EmptyReading& empty = is_gated(method) ? costs.gated : costs.plain;
  const double elapsed_ns = median(timings.elapsed_ns);
  // Wherever the host has a part in the stray time, it brings its own jitter: most of all under an
  // old driver, where it must wake from a wait before it can record the last event.
  double jitter_ns = is_gated(method) ? gated_jitter_ns : 10e3;
  if (!costs.holds_every_stream) jitter_ns = 40e3;
  const double usual_stray_ns = reading.stretches * ((2 * empty.stray_ns) + jitter_ns);
  if (reading.overrun_ns() >
      usual_stray_ns + (0.02 * reading.stretches * elapsed_ns / calls_in(reading)))
    return MethodLimit{Method::synchronized, "it leaves work on another stream"};

  // Behind a blocking kernel, work that only the host does would read as nothing at all.
  const double work_ns = elapsed_ns - (reading.stretches * empty.elapsed_ns);
  if (is_gated(method) && work_ns < least_kernel_ns * calls_in(reading))
    return MethodLimit{.method = Method::events,
                       .reason = "it gives the GPU nothing to do, so this is the host's time",
                       .host_only = true};
  return std::nullopt;
}

bool escapes_gate(const Reading& plain, const Reading& gated, const TimerCosts& costs) {
  const protocol::Timings& timings = plain.timings;
  double lag_ns = std::numeric_limits<double>::infinity();
  for (std::size_t i = 0; i < timings.elapsed_ns.size(); ++i)
    lag_ns = std::min(lag_ns, timings.elapsed_ns[i] + plain.overrun_ns() - timings.host_ns[i]);
  lag_ns -= plain.stretches * (costs.plain.elapsed_ns + costs.plain.stray_ns + launch_latency_ns);
  // The allowance is for clocks that move, and for the gaps that a graph closes.
  return lag_ns / calls_in(plain) > 1.25 * median(gated.timings.elapsed_ns) / calls_in(gated);
}

std::int64_t most_calls(Method method, double host_ns) {
  if (!is_gated(method)) return 100'000'000;
  // A launch costs the host at least 2 us, and a stream queues about 1,000.
  const double queueing_ns = method == Method::graph ? 10e6 : 1e6;
  return static_cast<std::int64_t>(std::max(1.0, queueing_ns / std::max(host_ns, 2e3)));
}

Nanos hold_for(double host_ns) {
  // The fourth of these covers the millisecond of queueing that most_calls allows.
  Nanos hold = std::chrono::microseconds{275};
  while (static_cast<double>(hold.count()) < (2 * host_ns) + 200e3) hold *= 2;
  return hold;
}

Nanos lengthened(Nanos hold, int early_starts) { return hold * (std::int64_t{1} << early_starts); }

}  // namespace ksweep
