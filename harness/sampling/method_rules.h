#pragma once

#include <optional>
#include <string>

#include "harness/protocol/messages.h"

/// What a reading shows about the method that took it. The rules hold from a case's trial to its
/// last sample.
namespace ksweep {

/// Behind a blocking kernel, other streams may seem to run on for this long by chance.
inline constexpr double gated_jitter_ns = 3e3;

/// The best method that a case may use.
struct MethodLimit {
  Method method = Method::blocked;
  std::string reason;     ///< Why it is not a better one.
  bool per_call = false;  ///< Another arm has untimed work between its calls.
  /// The longest blocking kernel that another arm needs. A GPU cools while it is held, and then
  /// runs at higher clocks, so arms with different holds would not meet the same GPU.
  Nanos hold{};
  bool flushes = false;    ///< Another arm was to rotate its inputs, and could not.
  bool host_only = false;  ///< The reason is that the work gives the GPU nothing to do.

  void lower_to(Method lesser, std::string why) {
    method = lesser;
    reason = std::move(why);
  }
};

/// A request for samples, and what came of it.
struct Reading {
  protocol::Measure request;
  protocol::Timings timings;
  Nanos wall{};  ///< All that it cost.
  /// How often the timer was read in each sample: for each call, if untimed work lies between them.
  double stretches = 1;

  [[nodiscard]] double host_ns_per_call() const;
  /// How long other streams ran on after the median sample.
  [[nodiscard]] double overrun_ns() const;
  /// Makes its samples those of that method, which for `synchronized` end with the last stream.
  void count_as(Method method);
};

/// What the timer reads with nothing between its events.
struct EmptyReading {
  double elapsed_ns = 0;
  double stray_ns = 0;
};

struct TimerCosts {
  EmptyReading plain;
  EmptyReading gated;
  /// The blocking kernel holds every stream back, and the GPU itself sees when they are all idle.
  bool holds_every_stream = true;
};

/// The lesser method that this reading calls for, if it shows that its own does not suit the work.
std::optional<MethodLimit> fallback_for(const Reading& reading, const TimerCosts& costs);

/// Whether the GPU, with nothing to hold it back, went on after the host for longer than all the
/// work took behind a blocking kernel. Some of the work then escapes the latter.
bool escapes_gate(const Reading& plain, const Reading& gated, const TimerCosts& costs);

/// The calls that one sample may hold without filling the launch queue, or making a huge graph.
std::int64_t most_calls(Method method, double host_ns);

/// How long a blocking kernel must hold for the host to queue work that takes it `host_ns`. Holds
/// go up in doublings, so that the host's jitter seldom changes one.
Nanos hold_for(double host_ns);

/// The hold to try after one has ended too soon so many times.
Nanos lengthened(Nanos hold, int early_starts);

}  // namespace ksweep
