#pragma once

#include <map>
#include <string>
#include <vector>

namespace ksweep::profiling {

/// A figure of the results, and the metric of Nsight Compute that it comes from.
struct Counter {
  std::string figure;
  std::string metric;
  double divisor = 1;  ///< 100 where a percentage is saved as a share of 1.
};

inline constexpr const char* duration_metric = "gpu__time_duration.sum";

/// The figure of a metric that the user named.
std::string figure_of(const std::string& metric);
/// Those of every run with --counters, then one for each of these metrics.
std::vector<Counter> counters_with(const std::vector<std::string>& metrics);

struct Counts {
  std::map<std::string, double> figures;  ///< Each over all the kernels, as `combination_of` says.
  std::string why_missing;                ///< With the remedy. Empty if none is missing.
  bool denied = false;                    ///< Another case would fare no better.
  bool failed = false;                    ///< ncu reported an error, which `why_missing` quotes.
  /// The metrics that ncu named in its errors. It may measure the others without them.
  std::vector<std::string> refused;
};

/// Reads what ncu logs with `--csv --page raw --print-units base` in the C locale.
Counts parse_counters(const std::string& log,
                      const std::vector<Counter>& counters = counters_with({}));

}  // namespace ksweep::profiling
