#include "harness/sampling/probe.h"

#include <algorithm>
#include <cmath>

#include "harness/sampling/statistics.h"

namespace ksweep {
namespace {

using protocol::Timings;

/// Work that keeps the host this long waits for the GPU, or has more launches than a queue holds.
/// It also marks the calls that are too slow to repeat freely.
constexpr double slow_ns = 5e6;
/// No kernel is this short, even in a graph.
constexpr double least_kernel_ns = 300;

class Prober {
 public:
  Prober(const Ask& ask, bool per_call) : ask_(&ask), per_call_(per_call) {}

  std::optional<Fit> run(Method best, Nanos time_left) {
    auto plain = (*ask_)({});
    if (!plain) return std::nullopt;
    fit_.peak_bytes = plain->peak_bytes;
    const double call_ns = plain->elapsed_ns.at(0) + plain->stray_ns;
    if (6 * call_ns > static_cast<double>(time_left.count()) && plain->stray_ns < call_ns / 100) {
      fit_.slow_sample = plain;
      return settle(Method::events, best > Method::events
                                        ? "the timeout leaves no room to try another method"
                                        : "");
    }
    if (call_ns < slow_ns) {
      calls_ = std::min<std::int64_t>(most_calls(Method::blocked, plain->host_ns.at(0)), 20);
      samples_ = 3;
      plain = (*ask_)({.iterations = calls_, .samples = samples_});
    }
    if (!plain) return std::nullopt;
    const auto empty =
        (*ask_)({.iterations = 0, .samples = 5, .method = Method::blocked, .hold = hold_for(0, 1)});
    if (!empty) return std::nullopt;
    fit_.host_ns = median(plain->host_ns) / static_cast<double>(calls_);

    const double usual_stray = readings() * ((2 * empty->stray_ns) + 10e3);
    if (plain->stray_ns > usual_stray + (0.02 * median(plain->elapsed_ns))) {
      return settle(Method::synchronized, "it leaves work on another stream");
    }
    if (best <= Method::events) return settle(Method::events, "");
    if (best == Method::graph && !per_call_) return try_gate(Method::graph, *empty);
    if (fit_.host_ns > slow_ns)
      return settle(Method::events, "a call keeps the host for over 5 ms");
    if (best == Method::graph) fit_.obstacle = "a graph cannot have untimed work between calls";
    return try_gate(Method::blocked, *empty);
  }

 private:
  [[nodiscard]] double readings() const { return per_call_ ? static_cast<double>(calls_) : 1; }

  Fit settle(Method method, std::string obstacle) {
    fit_.method = method;
    fit_.obstacle = std::move(obstacle);
    return fit_;
  }

  std::optional<Fit> try_gate(Method method, const Timings& empty) {
    const auto calls = static_cast<double>(calls_);
    for (int strikes = 0; strikes < 3; ++strikes) {
      const auto gated = (*ask_)(
          {.iterations = calls_,
           .samples = samples_,
           .method = method,
           .hold = hold_for(std::min(fit_.host_ns * calls / readings(), slow_ns), strikes)});
      if (!gated) return std::nullopt;
      if (gated->gave_way) continue;
      // Behind a blocking kernel, work that only the host does would read as nothing at all.
      const double work = median(gated->elapsed_ns) - (readings() * median(empty.elapsed_ns));
      if (work < least_kernel_ns * calls) {
        return settle(Method::events, "it gives the GPU nothing to do, so this is the host's time");
      }
      return settle(method, fit_.obstacle);
    }
    return settle(Method::events, "it waits for the GPU or fills the launch queue");
  }

  const Ask* ask_;
  bool per_call_;
  std::int64_t calls_ = 1;
  std::int64_t samples_ = 1;
  Fit fit_;
};

}  // namespace

std::optional<Fit> probe(const Ask& ask, const ProbeOptions& options) {
  return Prober{ask, options.per_call}.run(options.best, options.time_left);
}

std::int64_t most_calls(Method method, double host_ns) {
  if (!is_gated(method)) return 100'000'000;
  // A launch costs the host at least 2 us, and a stream queues about 1,000.
  const double queueing_ns = method == Method::graph ? 10e6 : 1e6;
  return static_cast<std::int64_t>(std::max(1.0, queueing_ns / std::max(host_ns, 2e3)));
}

Nanos hold_for(double host_ns, int strikes) {
  return Nanos{std::llround(std::ldexp((2 * host_ns) + 200e3, strikes))};
}

}  // namespace ksweep
