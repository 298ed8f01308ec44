#pragma once

#include <functional>

#include "harness/device/device.h"
#include "harness/protocol/messages.h"

namespace ksweep {

struct TimedWork {
  Loop loop;
  /// Untimed. If there is one, it comes before each single call of the loop.
  std::function<void()> before_call;
  double rehearsal_ns = 0;  ///< What the passes took that had to come before the first call.
  /// As protocol::Timings has it, for the latest call.
  std::function<std::int64_t()> copied_bytes = [] { return std::int64_t{0}; };
};

/// Takes the request's samples, but not its warm-up. For a graph, `work` is the replay.
protocol::Timings take_samples(Device& device, const TimedWork& work,
                               const protocol::Measure& request);

/// The same for Method::cupti, with the trace.
protocol::Timings take_traced_samples(Device& device, const TimedWork& work,
                                      const protocol::Measure& request);

/// Does all that comes before a single call, and waits for it.
void set_stage(Device& device, const TimedWork& work, bool cold);

}  // namespace ksweep
