#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/core/case.h"
#include "harness/core/outcome.h"
#include "harness/core/units.h"

namespace ksweep {

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Facts about the build and the machine, by name.
using Provenance = std::map<std::string, std::string>;

/// The timing of one case. Every time is per call.
struct Measurement {
  std::string method;
  std::int64_t iterations = 0;  ///< Calls in each sample.
  std::int64_t count = 0;       ///< Samples taken.
  double median_ns = not_a_number;
  double spread_ns = not_a_number;  ///< Interquartile range; unknown for one sample.
  double min_ns = not_a_number;
  double host_ns = not_a_number;  ///< Median time that the calling thread spent.
  double first_call_ns = not_a_number;
  bool steady = false;   ///< The median was well determined and not drifting.
  bool settled = false;  ///< Steady, and watched for long enough to outlast a warm-up.
  std::optional<std::int64_t> peak_bytes;
  std::vector<double> samples_ns;
  std::vector<double> host_samples_ns;
};

/// All that is known of one case.
struct Record {
  Case point;
  Outcome outcome = Outcome::pending;
  std::optional<Measurement> measurement;
  bool checked = false;
  double error = not_a_number;  ///< The scenario's accuracy figure.
  std::optional<double> flops;  ///< In one call, as the scenario counts them.
  std::optional<double> bytes;
  std::map<std::string, double> metrics;
  std::string stage;  ///< Where the case failed.
  std::string evidence;
  std::optional<Case> inferred_from;
  /// The case's size explains its `oom` or `timeout`, so larger cases may be inferred from it.
  bool conclusive = false;
  Nanos timeout{};  ///< The limit under which it ran.
  Nanos wall{};     ///< What it cost, check included.
};

}  // namespace ksweep
