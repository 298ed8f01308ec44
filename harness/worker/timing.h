#pragma once

#include <cstdint>
#include <functional>

#include "harness/device/device.h"
#include "harness/protocol/messages.h"

namespace ksweep {

struct TimedWork {
  Loop loop;
  /// Untimed. If there is one, it comes before each single call of the loop.
  std::function<void()> before_call;
};

void warm_up(Device& device, const TimedWork& work, std::int64_t calls);
protocol::Timings take_samples(Device& device, const TimedWork& work,
                               const protocol::Measure& request);

}  // namespace ksweep
