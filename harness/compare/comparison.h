#pragma once

#include <array>
#include <limits>

#include "harness/compare/intervals.h"
#include "harness/journal/results.h"

/// docs/reference/comparing.md gives the rules.
namespace ksweep::compare {

enum class Verdict : std::uint8_t {
  faster,
  slower,
  same,
  undecided,  ///< More replicates could decide it.
  unjudged,   ///< Both have times, but these allow no verdict.
  failing,    ///< It is wrong, or fails in a way that the baseline does not.
  missing,
  no_baseline,
  added,  ///< Only the new run has it.
};

constexpr std::array<std::string_view, 9> names_of(Verdict /*any*/) {
  return {"faster",  "slower",  "same",        "undecided", "not judged",
          "failing", "missing", "no baseline", "new"};
}

/// A case against its baseline.
struct Pair {
  Case point;  ///< What the two share, with its drawn or listed parameters.
  std::string arm;
  std::size_t index = 0;  ///< Of the arm's case, within one run.
  std::size_t baseline_index = 0;
  Record before;
  Record after;
  Ratio ratio;
  Verdict verdict = Verdict::missing;
  Findings findings;       ///< Of the two together. Each record has its own.
  bool is_unlike = false;  ///< In its method or its inputs, as a finding says.
  /// Where the cases have calls, each side's time in each replicate. In arms that are paired, the
  /// second is the first times that replicate's ratio.
  std::vector<double> before_ns;
  std::vector<double> after_ns;
  bool is_paired = false;
};

/// What an arm does to the sum of calls times time, under one value of each other axis.
struct Gain {
  std::string arm;
  Case axes;  ///< Those that have several values.
  double baseline_ns = 0;
  Ratio ratio;
  Verdict verdict = Verdict::unjudged;
  std::string why_no_ratio;
  /// The part of the baseline's time for which the arm has one. The rest counts as unchanged.
  double replaced_ns = 0;
  std::vector<std::string> operators;  ///< Those of that part.
  double untimed_share = 0;            ///< Of the calls, for which the baseline has no time.
  std::vector<std::string> doubts;
  bool is_unchecked = false;  ///< It replaces an operator with an answer that may be anything.
};

struct Options {
  double effect = 0.02;
  bool force = false;  ///< Judge even across devices, timing methods or inputs.
  /// Later ones are ignored.
  std::int64_t replicates = std::numeric_limits<std::int64_t>::max();
};

struct Comparison {
  std::string title;
  std::string baseline;
  std::vector<std::string> axes;  ///< Those along which the pairs differ.
  std::string device;
  bool fuzzed = false;
  double effect = 0;
  std::string versions;
  std::vector<Pair> pairs;
  std::vector<Gain> gains;
  std::vector<std::string> caveats;  ///< Of the totals in its gains.
  std::vector<std::string> hidden;   ///< Listed columns that its tables leave out.
  Findings findings;                 ///< Those that hold for every pair.
};

/// Every other value of an axis against its first.
Comparison over_axis(const Results& results, const std::string& axis, const Options& options);
Comparison across_runs(const Results& before, const Results& after, const Options& options);

/// The share of the changes found that may be false; and where there is none, the chance of any.
inline constexpr double family_alpha = 0.05;

Verdict judge(const Ratio& ratio, double effect);

}  // namespace ksweep::compare
