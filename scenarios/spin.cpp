#include "scenarios/spin.h"

#include <chrono>

#include "kernels/spin/spin.h"

namespace ksweep::scenarios {
namespace {

Workload prepare(const Params& params, Inputs& /*inputs*/) {
  const std::chrono::nanoseconds duration = std::min<std::chrono::microseconds>(
      std::chrono::microseconds{params.size("us")}, std::chrono::years{1});
  if (params.device().is_cuda())
    return {.run = [duration] { kernels::spin_on_gpu(duration.count()); }};
  return {.run = [duration] {
    const auto end = std::chrono::steady_clock::now() + duration;
    while (std::chrono::steady_clock::now() < end) {
    }
  }};
}

}  // namespace

Scenario spin() {
  return {.name = "spin",
          .summary = "One thread that waits for a known time, to test the timer",
          .axes = {size_axis("us", {10, 100, 1000}, "microseconds")},
          .prepare = prepare};
}

}  // namespace ksweep::scenarios
