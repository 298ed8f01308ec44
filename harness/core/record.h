#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/core/case.h"
#include "harness/core/method.h"
#include "harness/core/outcome.h"
#include "harness/core/source.h"
#include "harness/core/units.h"

namespace ksweep {

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Facts about the build and the machine, by name.
using Provenance = std::map<std::string, std::string>;

struct MemoryLeft {
  std::int64_t free_bytes = 0;
  std::int64_t total_bytes = 0;
};

/// The timing of one case. Every time is per call.
struct Measurement {
  std::string method;  ///< As results spell it, such as "cuda_blocked_cold".
  Method timed_by = Method::events;
  std::int64_t iterations = 0;  ///< Calls in each sample.
  std::int64_t count = 0;       ///< Samples taken.
  double median_ns = not_a_number;
  double spread_ns = not_a_number;  ///< Interquartile range; unknown for one sample.
  double q1_ns = not_a_number;      ///< Its ends.
  double q3_ns = not_a_number;
  double min_ns = not_a_number;
  double host_ns = not_a_number;  ///< Median time that the calling thread spent.
  double first_call_ns = not_a_number;
  bool steady = false;      ///< The median was well determined and not drifting.
  bool settled = false;     ///< Steady, and watched for long enough to outlast a warm-up.
  bool contended = false;   ///< The worker often lost its core, to something else.
  bool one_by_one = false;  ///< Each call was timed by itself, because of untimed work.
  Nanos hold{};             ///< How long a blocking kernel preceded each sample. Not stored.
  std::optional<std::int64_t> peak_bytes;
  double sm_clock_mhz = not_a_number;  ///< Medians over the samples, from NVML.
  double memory_clock_mhz = not_a_number;
  std::int64_t other_processes = 0;  ///< On the same GPU.
  std::int64_t replicates = 1;       ///< The processes whose samples these are.
  std::vector<double> rounds_ns;     ///< In a comparison, the median of each of its turns.
  std::vector<std::int64_t> throttled_samples;  ///< Those taken while the GPU was held back.
  std::vector<double> samples_ns;
  std::vector<double> host_samples_ns;
};

/// Checksums of a case's input tensors, by which the arms of a comparison are held alike.
struct InputDigest {
  std::string layout;  ///< Of their sizes and strides.
  std::string values;
};

/// Remarks that a comparison repeats.
inline constexpr const char* not_interleaved =
    "not interleaved, since the GPU takes one process at a time";
inline constexpr const char* uses_another_gpu =
    "its process also uses another GPU, whose work is not in the time";

/// The evidence of a case for which no check exists, as against one whose check could not tell.
inline constexpr const char* no_reference = "it has no reference";
inline constexpr const char* no_input = "it has no input, so it could only be compared with itself";
inline constexpr const char* not_unique = "its answer is not unique";
inline constexpr const char* not_initialised = "its answer is not initialised";
inline constexpr const char* depends_on_layout = "its answer depends on the layout";

/// All that is known of one case, in one replicate.
struct Record {
  Case point;
  Outcome outcome = Outcome::pending;
  std::optional<Measurement> timing;
  bool checked = false;
  double error = not_a_number;  ///< The scenario's accuracy figure.
  std::optional<double> flops;  ///< In one call, as the scenario counts them.
  std::optional<double> bytes;
  /// The dtype, or "tf32", in which a case that has `flops` does them.
  std::string arithmetic;
  std::optional<double> peak_flops_per_s;  ///< What the device reaches in that arithmetic.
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
  bool check_lacked_memory = false;  ///< Not stored.
  Nanos timeout{};                   ///< The limit under which it ran.
  Nanos wall{};                      ///< What it cost, check included.
  Nanos ended{};                     ///< Since 1970.
  std::int64_t replicate = 0;
  std::string device;
  std::optional<InputDigest> inputs;
  std::vector<Source> sources;  ///< Those that it was the first to load.
  std::int64_t revision = 0;    ///< That of its journal's header.
};

/// Null unless the outcome is ok: the time of a wrong answer is never a result.
inline const Measurement* valid_timing(const Record& record) {
  return record.outcome == Outcome::ok && record.timing ? &*record.timing : nullptr;
}

/// NaN without a valid time.
inline double time_ns(const Record& record) {
  return valid_timing(record) == nullptr ? not_a_number : record.timing->median_ns;
}

inline bool has_no_check(const Record& record) {
  return std::ranges::any_of(
      std::array{no_reference, no_input, not_unique, not_initialised, depends_on_layout},
      [&record](const char* reason) { return record.evidence.ends_with(reason); });
}

inline constexpr std::array doubt_names{"throttled", "shared GPU", "contended", "unsteady",
                                        "unchecked"};

/// The reasons to trust a case's time less, among `doubt_names`.
inline std::vector<std::string> doubts_of(const Record& record) {
  std::vector<std::string> doubts;
  const Measurement* const timing = valid_timing(record);
  if (timing == nullptr) return doubts;
  const std::array applies{!timing->throttled_samples.empty(), timing->other_processes > 0,
                           timing->contended, !timing->steady, !record.checked};
  for (std::size_t i = 0; i < applies.size(); ++i) {
    if (applies.at(i)) doubts.emplace_back(doubt_names.at(i));
  }
  return doubts;
}

/// A count for each call, such as `record.flops`, as a rate. NaN without a count or a valid time.
inline double per_second(const std::optional<double>& count, const Record& record) {
  return count.value_or(not_a_number) / (time_ns(record) / 1e6) * 1e3;
}

/// Raw samples are most of a large run, and few readers need them.
inline void drop_samples(Record& record) {
  if (!record.timing) return;
  record.timing->samples_ns = std::vector<double>{};
  record.timing->host_samples_ns = std::vector<double>{};
}

}  // namespace ksweep
