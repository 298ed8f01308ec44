#include "harness/compare/gains.h"

#include <fmt/format.h>

#include <cmath>

#include "harness/compare/pairs.h"
#include "harness/compare/tables.h"
#include "harness/core/call.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/report/weights.h"

namespace ksweep::compare {
namespace {

bool is_unchanged(const Pair& pair) { return pair.after.outcome == Outcome::skipped; }

/// The logarithm of each replicate's sum, over the replicates that all have. A process's luck is
/// shared by its cases, so only the scatter of whole sums gives an honest interval.
std::vector<double> log_sums(const Pairs& pairs, bool of_arm) {
  const auto times = [of_arm](const Pair* pair) -> const std::vector<double>& {
    return of_arm && !is_unchanged(*pair) ? pair->after_ns : pair->before_ns;
  };
  std::vector<double> sums(times(std::ranges::min(pairs, {}, [&](const Pair* pair) {
                             return times(pair).size();
                           })).size());
  for (std::size_t i = 0; i < sums.size(); ++i) {
    for (const Pair* const pair : pairs) sums[i] += calls_of(pair->point) * times(pair)[i];
    sums[i] = std::log(sums[i]);
  }
  return sums;
}

Ratio ratio_of_sums(const Pairs& pairs) {
  const std::vector<double> before = log_sums(pairs, false);
  std::vector<double> after = log_sums(pairs, true);
  if (!std::ranges::all_of(pairs,
                           [](const Pair* one) { return one->is_paired || is_unchanged(*one); }))
    return interval(unpaired(before, after), family_alpha);
  after.resize(std::min(before.size(), after.size()));
  for (std::size_t i = 0; i < after.size(); ++i) after[i] -= before[i];
  return interval(paired(after), family_alpha);
}

void add_replaced(Gain& gain, const Pair& pair, double time_ns) {
  gain.replaced_ns += time_ns;
  const std::string op = base_name(value_text(pair.point, "op"));
  if (!op.empty()) add_once(gain.operators, op);
  gain.is_unchecked = gain.is_unchecked || (!op.empty() && !pair.after.checked);
  for (const std::string& doubt : doubts_of(pair)) add_once(gain.doubts, doubt);
}

Gain gain_of(const Pairs& pairs, const std::vector<std::string>& axes, double effect) {
  Gain gain{.arm = pairs[0]->arm, .axes = part_of(pairs[0]->point, axes)};
  Pairs counted_pairs;
  OutcomeCounts failures;
  double calls = 0;
  for (const Pair* const pair : pairs) {
    const double weight = calls_of(pair->point);
    if (weight == 0) continue;
    calls += weight;
    const bool fails = valid_timing(pair->after) == nullptr && !is_unchanged(*pair);
    if (valid_timing(pair->before) == nullptr || pair->before_ns.empty()) {
      gain.untimed_share += weight;
      continue;
    }
    const double time_ns = weight * baseline_ns(*pair);
    gain.baseline_ns += time_ns;
    if (fails) ++failures[pair->after.outcome];
    if (pair->is_unlike) gain.why_no_ratio = "in some cases " + note_of(*pair);
    if (!fails && !is_unchanged(*pair)) add_replaced(gain, *pair, time_ns);
    counted_pairs.push_back(pair);
  }
  gain.untimed_share /= calls;
  if (gain.replaced_ns == 0) {
    gain.why_no_ratio =
        std::ranges::any_of(pairs, is_left_to_aten, &Pair::after)
            ? "it replaces no call; name each of its functions after an operator, such as addmm"
            : "no case has a time on both sides";
  }
  if (!failures.empty())
    gain.why_no_ratio = "its cases include " + to_text(failures) + "; `ksweep show` says why";
  if (!gain.why_no_ratio.empty()) return gain;
  gain.ratio = ratio_of_sums(counted_pairs);
  if (!gain.is_unchecked) gain.verdict = judge(gain.ratio, effect);
  return gain;
}

}  // namespace

std::vector<Gain> find_gains(const Comparison& comparison) {
  std::vector<std::string> axes = comparison.axes;
  std::erase(axes, "case");
  return map_each(
      group_by(all_pairs(comparison),
               [&](const Pair* pair) { return std::pair{pair->arm, part_of(pair->point, axes)}; }),
      [&](const Pairs& pairs) { return gain_of(pairs, axes, comparison.effect); });
}

std::vector<std::string> describe(const Gain& gain, const std::string& baseline) {
  const std::string arm =
      label(gain.arm, 40) + (gain.axes.empty() ? "" : " (" + label(to_text(gain.axes), 60) + ")");
  if (!gain.why_no_ratio.empty())
    return {fmt::format("There is no total for {}: {}", arm, gain.why_no_ratio)};
  const Ratio& ratio = gain.ratio;
  std::string verdict{to_text(gain.verdict)};
  if (gain.verdict == Verdict::unjudged)
    verdict += gain.is_unchecked ? ", since some of its answers are unchecked"
                                 : ", since an interval needs --replicates 5";
  std::vector lines{fmt::format(
      "All the cases, weighted by calls: {} with {}, {} with {}. That is a speed-up of {}, "
      "and {} {} ({}): {}.",
      format_time(gain.baseline_ns, 3), label(baseline, 40),
      format_time(gain.baseline_ns * ratio.value, 3), arm, ratio_text(ratio.inverse()),
      ratio.value <= 1 ? "saves" : "costs",
      format_time(gain.baseline_ns * std::abs(1 - ratio.value), 2),
      share_text(std::abs(1 - ratio.value)), verdict)};
  if (gain.replaced_ns < gain.baseline_ns) {
    lines.push_back(fmt::format(
        "  It replaces {}{} of the time. The rest counts as unchanged.",
        gain.operators.empty() ? "" : first_line(join(gain.operators, ", "), 200) + ": ",
        share_text(gain.replaced_ns / gain.baseline_ns)));
  }
  if (gain.untimed_share > 0)
    lines.push_back(
        fmt::format("  Both totals leave out {} of the calls, for which {} has no time.",
                    share_text(gain.untimed_share), label(baseline, 40)));
  if (!gain.doubts.empty())
    lines.push_back("  Some of its times have doubts: " + join(gain.doubts, ", ") + ".");
  return lines;
}

std::vector<std::string> describe_gains(const Comparison& comparison) {
  std::vector<std::string> lines;
  for (const Gain& gain : comparison.gains) append(lines, describe(gain, comparison.baseline));
  return joined(lines, comparison.caveats);
}

}  // namespace ksweep::compare
