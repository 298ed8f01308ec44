#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/core/case.h"
#include "harness/core/method.h"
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
  double sm_clock_mhz = not_a_number;  ///< Medians over the samples, from NVML.
  double memory_clock_mhz = not_a_number;
  std::int64_t throttled = 0;        ///< Samples taken while the GPU was held back.
  std::int64_t other_processes = 0;  ///< On the same GPU.
  std::int64_t replicates = 1;       ///< The processes whose samples these are.
  std::vector<double> rounds_ns;     ///< In a comparison, the median of each of its turns.
  std::vector<std::int64_t> throttled_samples;  ///< Their places in `samples_ns`.
  std::vector<double> samples_ns;
  std::vector<double> host_samples_ns;
};

/// Checksums of a case's input tensors, by which the arms of a comparison are held alike.
struct InputDigest {
  std::string layout;  ///< Of their sizes and strides. Empty if they were not looked at.
  std::string values;
};

/// All that is known of one case, in one replicate.
struct Record {
  Case point;
  Outcome outcome = Outcome::pending;
  std::optional<Measurement> measurement;
  bool checked = false;
  double error = not_a_number;  ///< The scenario's accuracy figure.
  std::optional<double> flops;  ///< In one call, as the scenario counts them.
  std::optional<double> bytes;
  std::optional<double> peak_flops_per_s;  ///< What the device reaches with this dtype and threads.
  std::optional<double> peak_bytes_per_s;
  std::map<std::string, double> metrics;
  std::map<std::string, double> profile;  ///< The figures of --trace and --counters.
  std::vector<std::string> top_kernels;
  /// Why a better method was not used, or why a profile is missing.
  std::vector<std::string> remarks;
  std::string stage;  ///< Where the case failed.
  std::string evidence;
  std::optional<Case> inferred_from;
  /// The case's size explains its `oom` or `timeout`, so larger cases may be inferred from it.
  bool conclusive = false;
  Nanos timeout{};  ///< The limit under which it ran.
  Nanos wall{};     ///< What it cost, check included.
  Nanos ended{};    ///< Since 1970.
  std::int64_t replicate = 0;
  std::string device;
  InputDigest inputs;
};

/// Raw samples are most of a large run, and few readers need them.
inline void drop_samples(Record& record) {
  if (!record.measurement) return;
  record.measurement->samples_ns = std::vector<double>{};
  record.measurement->host_samples_ns = std::vector<double>{};
}

}  // namespace ksweep
