#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

#include "harness/core/record.h"

namespace ksweep {

struct Sample {
  double elapsed_ns = 0;       ///< On the device's timer.
  double host_ns = 0;          ///< What the calling thread spent making the calls.
  double stray_ns = 0;         ///< From the end of the sample until every stream was idle.
  double overrun_ns = 0;       ///< The part of `stray_ns` that the host's delays cannot explain.
  bool started_early = false;  ///< The work began before all of it was queued.
};

using Clock = std::chrono::steady_clock;

inline double nanoseconds_since(Clock::time_point start, Clock::time_point now = Clock::now()) {
  return std::chrono::duration<double, std::nano>{now - start}.count();
}

/// Makes the given number of calls of the work under test.
using Loop = std::function<void(std::int64_t)>;

/// A place where work runs, and its timer. The defaults suit a device that has no queue.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual bool is_gpu() const { return false; }
  /// The name of its timer.
  [[nodiscard]] virtual std::string method() const = 0;
  /// What the provenance should say of its timer.
  [[nodiscard]] virtual Provenance facts() const { return {}; }

  /// Times `iterations` calls, and none of the work that was queued before them.
  /// With a `hold`, a blocking kernel keeps them waiting for that long, on every stream.
  virtual Sample time(const Loop& loop, std::int64_t iterations, Nanos hold) = 0;
  /// Waits for all queued work, then leaves a mark in a trace, and waits for the mark.
  virtual void mark() {}
  /// Evicts a workload's data from the last level of cache.
  virtual void flush_cache() = 0;
  /// Waits for all queued work, and throws if any of it failed.
  virtual void synchronize() {}
};

}  // namespace ksweep
