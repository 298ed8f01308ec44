#pragma once

#include <functional>

#include "harness/protocol/messages.h"
#include "harness/timer/device.h"

namespace ksweep {

struct TimedWork {
  Loop loop;
  /// Untimed. If there is one, it comes before each single call of the loop.
  std::function<void()> before_call;
  /// Untimed. If there is one, it follows each sample.
  std::function<void()> after_sample;
};

/// Takes the request's samples, but not its warm-up. For a graph, `work` is the replay.
protocol::Timings take_samples(Device& device, const TimedWork& work,
                               const protocol::Measure& request);

/// The same for Method::cupti, with the trace.
protocol::Timings take_traced_samples(Device& device, const TimedWork& work,
                                      const protocol::Measure& request);

/// Does all that comes before a single call, and waits for it.
void prepare_call(Device& device, const TimedWork& work, bool cold);

}  // namespace ksweep
