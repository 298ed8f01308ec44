#include "scenarios/spin.h"

#include <chrono>

#include "kernels/spin/spin.h"
#include "scenarios/descriptions.h"

namespace ksweep::scenarios {
namespace {

Workload prepare_spin(const Params& params, Inputs& /*inputs*/) {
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
  auto scenario = describe_spin<Scenario>();
  scenario.prepare = prepare_spin;
  return scenario;
}

}  // namespace ksweep::scenarios
