#pragma once

#include <optional>
#include <string>

#include "harness/protocol/messages.h"

/// What a reading shows about the method that took it. The rules hold from a case's trial to its
/// last sample.
namespace ksweep {

/// The best method that a case may use.
struct MethodLimit {
  Method method = Method::blocked;
  std::string reason;     ///< Why it is not a better one.
  bool per_call = false;  ///< Another arm has untimed work between its calls.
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

/// How long a blocking kernel must hold for the host to queue that much work. Each time
/// that it has ended too soon doubles it.
Nanos hold_for(double host_ns, int early_starts);

}  // namespace ksweep
