#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ksweep {

/// A stall is a sample that took several times the median through the work's own doing, as when it
/// recompiles, flushes a buffer or waits for a lock. A median hides such samples.
struct Stalls {
  std::int64_t count = 0;
  double stalled_ns = 0;  ///< What they took beyond the median, spread over all the samples.
  double mean_ns = 0;     ///< Of all the samples, less the machine's long interruptions.
};

/// `interrupted` has, for each sample, the share of it for which the machine held the work up.
Stalls find_stalls(std::span<const double> samples_ns, std::span<const double> interrupted);

/// The samples with the machine's interruptions taken out, so that `mean_ns` of Stalls is their
/// mean. Only the long ones shrink.
std::vector<double> without_interruptions(std::vector<double> samples_ns, double mean_ns);

}  // namespace ksweep
