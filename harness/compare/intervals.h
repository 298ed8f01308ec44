#pragma once

#include <span>

#include "harness/core/record.h"

namespace ksweep {

/// The logarithm of new over old.
struct Estimate {
  double mean = not_a_number;
  double variance = not_a_number;  ///< Of the mean. NaN with fewer than two replicates on a side.
  double freedom = 0;
  std::size_t replicates = 0;
};

double log_of(double nanoseconds);
/// Its mean, or its median in a run that was stored without one.
double mean_or_median_ns(const Measurement& timing);
/// Of one replicate. Interleaved arms are compared round by round, which takes out the machine's
/// drift.
double log_ratio(const Measurement& before, const Measurement& after, bool interleaved);
double log_ratio_of_means(const Measurement& before, const Measurement& after);

/// Of two estimates for one pair of cases, whether `one` says worse of the new side: it shows the
/// larger slowdown, or if neither shows one, it leaves room for the larger.
bool is_worse(const Estimate& one, const Estimate& other);

/// For a one-sample t-test on the replicates' log ratios.
Estimate paired(std::span<const double> log_ratios);
/// For Welch's test on the replicates' log times. A side with only one is taken to scatter as the
/// other does, which makes it Student's.
Estimate unpaired(std::span<const double> old_logs, std::span<const double> new_logs);

/// The alpha for each of a family of tests that keeps its share of false discoveries to `alpha`
/// (Benjamini and Hochberg 1995), and so does for their intervals (Benjamini and Yekutieli 2005).
/// Where nothing has changed it is Bonferroni's.
double corrected_alpha(std::span<const Estimate> family, double alpha);

struct Ratio {
  double value = not_a_number;
  double low = not_a_number;
  double high = not_a_number;
  std::size_t replicates = 0;

  [[nodiscard]] Ratio inverse() const { return {1 / value, 1 / high, 1 / low, replicates}; }
};

Ratio interval(const Estimate& estimate, double alpha);

}  // namespace ksweep
