#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/core/case.h"
#include "harness/core/check_step.h"
#include "harness/core/figures.h"
#include "harness/core/finding.h"
#include "harness/core/method.h"
#include "harness/core/outcome.h"
#include "harness/core/script.h"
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

/// The timing of one case.
struct Measurement {
#define KSWEEP_MEMBER(type, member, initial, rule, column) type member = initial;
  KSWEEP_FIGURES(KSWEEP_MEMBER)  // NOLINT(readability-redundant-member-init)
#undef KSWEEP_MEMBER
  Nanos hold{};                   ///< How long a blocking kernel preceded each sample. Not stored.
  bool mostly_steady = false;     ///< Most of its replicates were steady. Not stored.
  std::vector<double> rounds_ns;  ///< In a comparison, the median of each of its turns.
  std::vector<std::int64_t> throttled_samples;  ///< Those taken while the GPU was held back.
  std::vector<double> samples_ns;
  std::vector<double> host_samples_ns;
};

/// Checksums of a case's input tensors, by which the arms of a comparison are held alike.
struct InputDigest {
  std::string layout;  ///< Of their sizes and strides.
  std::string values;
};

/// In the order in which a tuning goes through them. Other runs have `none`.
enum class TuningStage : std::uint8_t {
  none,
  race,      ///< Rounds of brief timings, without checks.
  settling,  ///< One longer timing, which outlasts a warm-up.
  check,
  confirmation,
};

constexpr std::array<std::string_view, 5> names_of(TuningStage /*any*/) {
  return {"none", "race", "settling", "check", "confirmation"};
}

/// Which of a case's timings a record is. A case has at most one record for each turn.
struct Turn {
  TuningStage stage = TuningStage::none;
  std::int64_t replicate = 0;  ///< From zero within each stage. In the race it is the round.

  [[nodiscard]] bool is_first() const { return replicate == 0 && stage <= TuningStage::race; }
  auto operator<=>(const Turn&) const = default;
};

/// How another try could give a verdict to a check that has none.
enum class CheckRetry : std::uint8_t {
  none,
  alone,        ///< It lacked memory, which other cases may have held.
  uncut,        ///< Its worker crashed, which the reference may have caused on a slice.
  last_resort,  ///< A reference that was widened or cut outlasted its limit, or was killed for
                ///< memory.
};

/// All that is known of one case, in one turn.
struct Record {
  Case point;
  TimerCall timer_call;  ///< Which of a script's cases it is. Its `point` only labels it.
  Outcome outcome = Outcome::pending;
  std::optional<Measurement> timing;
  bool checked = false;
  std::vector<CheckStep> check_steps;
  std::int64_t compared_calls = 0;  ///< The calls whose answers the check compared.
  std::string reference_dtype;      ///< The least precise in which its reference ran for an answer.
  std::int64_t reference_slices = 0;        ///< One if it ran whole, and zero if it gave no answer.
  std::vector<std::string> differentiated;  ///< The tensors at which its backward pass ends.
  double error = not_a_number;              ///< The scenario's accuracy figure.
  std::optional<double> flops;              ///< In one call, as the scenario counts them.
  std::optional<double> bytes;
  /// The dtype, or "tf32", in which a case that has `flops` does them.
  std::string arithmetic;
  std::optional<double> peak_flops_per_s;  ///< What the device reaches in that arithmetic.
  std::optional<double> peak_bytes_per_s;
  std::map<std::string, double> metrics;
  std::map<std::string, double> profile;  ///< The figures of --trace and --counters.
  std::vector<std::string> top_kernels;
  Findings findings;     ///< Those that do not follow from its other members.
  std::string stage;     ///< Where the case failed.
  std::string evidence;  ///< Why it failed, or was skipped.
  std::optional<Case> inferred_from;
  /// The case's size explains its `oom` or `timeout`, so larger cases may be inferred from it.
  bool conclusive = false;
  CheckRetry check_retry = CheckRetry::none;  ///< Not stored.
  Nanos timeout{};                            ///< The limit under which it ran.
  Nanos wall{};                               ///< What it cost, check included.
  Nanos ended{};                              ///< Since 1970.
  TuningStage tuning_stage = TuningStage::none;
  std::int64_t replicate = 0;
  std::string device;
  std::optional<InputDigest> inputs;
  std::vector<Source> sources;  ///< Those that it was the first to load.
  std::int64_t revision = 0;    ///< That of its journal's header.

  [[nodiscard]] Turn turn() const { return {tuning_stage, replicate}; }
};

/// Null unless the outcome is ok: the time of a wrong answer is never a result.
inline const Measurement* valid_timing(const Record& record) {
  return record.outcome == Outcome::ok && record.timing ? &*record.timing : nullptr;
}

/// NaN without a valid time.
inline double time_ns(const Record& record) {
  return valid_timing(record) == nullptr ? not_a_number : record.timing->median_ns;
}

/// All that there is to say of a case: its own findings, and those that follow from its outcome and
/// its figures.
Findings findings_of(const Record& record);

/// The codes of the reasons to trust a case's time less. A case without a time has none.
std::vector<std::string> doubts_of(const Record& record);

/// Why it failed, was skipped or is unchecked, as one text.
std::string evidence_of(const Record& record);
/// The texts of its own findings, less those that are evidence.
std::vector<std::string> remarks_of(const Record& record);

/// Whether it has a time, and enough of its calls stall for that median to mislead.
bool has_stalls(const Record& record);

/// No check exists for it, as against one that could not tell.
inline bool has_no_check(const Record& record) { return has_finding(record.findings, "no check"); }

/// Its own call fitted the check's time and memory, and the reference or the scenario's check did
/// not.
inline bool has_outgrown_reference(const Record& record) {
  return !record.checked && record.compared_calls > 0 && record.reference_slices == 0 &&
         (has_finding(record.findings, "check oom") ||
          has_finding(record.findings, "check timeout"));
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
