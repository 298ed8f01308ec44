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
  double overrun_ns = 0;       ///< As much of that as the host's own delays cannot explain.
  bool started_early = false;  ///< The work began before all of it was queued.
};

using Clock = std::chrono::steady_clock;

inline double nanoseconds_since(Clock::time_point start, Clock::time_point now = Clock::now()) {
  return std::chrono::duration<double, std::nano>{now - start}.count();
}

/// Makes the given number of calls of the work under test.
using Loop = std::function<void(std::int64_t)>;

/// A place where work runs, and its timer. The defaults are for one that has no queue.
class Device {
 public:
  virtual ~Device() = default;

  /// As PyTorch spells it: "cpu" or "cuda:0".
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::string method() const = 0;
  /// Of a GPU, at least `device_name`. The supervisor knows the CPU's.
  [[nodiscard]] virtual Provenance facts() const { return {}; }

  /// Times `iterations` calls, and none of the work that was queued before them.
  /// With a `hold`, a blocking kernel keeps them waiting for that long, on every stream.
  virtual Sample time(const Loop& loop, std::int64_t iterations, Nanos hold) = 0;
  /// Waits for all queued work, then leaves a mark in a trace, and waits for that.
  virtual void mark() {}
  /// Evicts a workload's data from the last level of cache.
  virtual void flush_cache() = 0;
  /// Tells a profiler around this process to record, or to stop.
  virtual void set_profiling(bool /*on*/) {}
  /// Waits for all queued work, and throws if any of it failed.
  virtual void synchronize() {}
  /// After a failure: whether this process can still use the device.
  virtual bool is_healthy() noexcept { return true; }
  /// Empty on the CPU, and after a fault.
  virtual std::optional<MemoryLeft> memory_left() noexcept { return std::nullopt; }
};

}  // namespace ksweep
