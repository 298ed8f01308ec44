#pragma once

#include <span>

#include "harness/core/record.h"

namespace ksweep {

/// The t that Student's distribution exceeds, on either side, with probability `alpha`.
double student_t(double alpha, double freedom);

/// New over old. The interval is NaN with fewer than two replicates on a side.
struct Ratio {
  double value = not_a_number;
  double low = not_a_number;
  double high = not_a_number;
  std::size_t replicates = 0;
};

/// A one-sample t interval on the replicates' log ratios.
Ratio paired_ratio(std::span<const double> log_ratios, double alpha);
/// Welch's interval on the replicates' log times.
Ratio unpaired_ratio(std::span<const double> old_logs, std::span<const double> new_logs,
                     double alpha);

}  // namespace ksweep
