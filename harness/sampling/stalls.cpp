#include "harness/sampling/stalls.h"

#include <algorithm>

#include "harness/sampling/statistics.h"

namespace ksweep {
namespace {

// A neighbour on the same physical core, or a lower clock, can double a time and leave no trace.
constexpr double stall_factor = 3;

}  // namespace

Stalls find_stalls(std::span<const double> samples_ns, std::span<const double> interrupted) {
  const double middle = median(samples_ns);
  const auto count = static_cast<double>(samples_ns.size());
  Stalls stalls;
  for (std::size_t i = 0; i < samples_ns.size(); ++i) {
    const double own = samples_ns[i] > stall_factor * middle
                           ? std::max(samples_ns[i] * (1 - interrupted[i]), middle)
                           : samples_ns[i];
    stalls.mean_ns += own / count;
    if (own <= stall_factor * middle) continue;
    ++stalls.count;
    stalls.stalled_ns += (own - middle) / count;
  }
  return stalls;
}

std::vector<double> without_interruptions(std::vector<double> samples_ns, double mean_ns) {
  const double middle = median(samples_ns);
  double lost = 0;
  double excess = 0;
  for (const double sample : samples_ns) {
    lost += sample - mean_ns;
    if (sample > stall_factor * middle) excess += sample - middle;
  }
  for (double& sample : samples_ns) {
    if (sample > stall_factor * middle && lost > 0)
      sample -= (sample - middle) * std::min(lost / excess, 1.0);
  }
  return samples_ns;
}

}  // namespace ksweep
