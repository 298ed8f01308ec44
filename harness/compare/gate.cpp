#include "harness/compare/gate.h"

#include <fmt/format.h>

#include <cmath>

#include "harness/compare/pairs.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep::compare {
namespace {

using enum Ruling::Result;

bool is_regression(const Pair& pair, double allowed) {
  return pair.verdict == Verdict::failing || pair.verdict == Verdict::missing ||
         (pair.verdict == Verdict::slower && pair.ratio.value >= 1 + allowed);
}

/// Empty if the pair's answers are known as well as they can be.
std::string gap_in_checks(const Pair& pair) {
  const Findings findings = joined(pair.after.findings, pair.before.findings);
  if (has_finding(findings, "check timeout"))
    return "its check did not finish; repeat the run with a longer --check-timeout";
  if (has_finding(findings, "check oom"))
    return "its check ran out of memory; give the gate smaller shapes, or a leaner reference";
  if (pair.before.checked && pair.after.outcome == Outcome::ok && !pair.after.checked)
    return "its answer is unchecked, and the baseline's is not: " +
           first_line(evidence_of(pair.after), 200);
  return "";
}

}  // namespace

Ruling rule_on(const Pair& pair, double allowed) {
  if (pair.before.outcome == Outcome::pending && pair.after.outcome == Outcome::pending)
    return {cannot_judge, "it has not run"};
  if (is_regression(pair, allowed)) return {fails, note_of(pair)};
  if (const std::string gap = gap_in_checks(pair); !gap.empty()) return {cannot_judge, gap};
  if (pair.verdict != Verdict::unjudged) return {};
  const bool needs_force = pair.is_unlike && !std::isnan(pair.ratio.low);
  return {cannot_judge, note_of(pair) + (needs_force ? "; mend that, or pass --force" : "")};
}

Ruling rule_on(const Comparison& comparison, double allowed) {
  if (has_finding(comparison.findings, "unfinished"))
    return {cannot_judge,
            "the run is unfinished; repeat its command, without --again, to finish it"};
  if (has_finding(comparison.findings, "mixed code"))
    return {cannot_judge, "the run mixes two versions of its code; time it anew with --again"};
  if (has_finding(comparison.findings, "edited since"))
    return {cannot_judge, "the working tree has changed since the race; race it anew with --again"};
  const std::vector<Ruling> rulings =
      map_each(comparison.pairs, [allowed](const Pair& pair) { return rule_on(pair, allowed); });
  std::map<Verdict, std::size_t> failures;
  for (std::size_t i = 0; i < rulings.size(); ++i) {
    if (rulings[i].result == fails) ++failures[comparison.pairs[i].verdict];
  }
  const auto describe = [allowed](const auto& entry) {
    const auto [verdict, count] = entry;
    return fmt::format("{} {}", counted(count, "case"),
                       verdict == Verdict::slower
                           ? fmt::format("slower by {:g}% or more", 100 * allowed)
                           : to_text(verdict));
  };
  if (!failures.empty()) return {fails, join(map_each(failures, describe), " and ")};
  if (const auto odd = std::ranges::find(rulings, cannot_judge, &Ruling::result);
      odd != rulings.end()) {
    return {cannot_judge,
            fmt::format("in {}, {}", name_of(comparison.pairs[odd - rulings.begin()], comparison),
                        odd->reason)};
  }
  if (std::ranges::all_of(comparison.pairs,
                          [](const Pair& pair) { return pair.verdict >= Verdict::no_baseline; }))
    return {cannot_judge, "the baseline has no time in any case; `ksweep show` says why"};
  if (has_finding(comparison.findings, "no old code"))
    return {cannot_judge,
            "both arms ran only the working tree's code; run from the kernel's repository, against "
            "a revision that has the kernel"};
  const std::vector<Pair> open =
      filter(comparison.pairs, [](const Pair& pair) { return pair.verdict == Verdict::undecided; });
  if (open.empty()) return {};
  const double worst =
      std::ranges::max(map_each(open, [](const Pair& pair) { return pair.ratio.value; }));
  return {passes,
          fmt::format("{} undecided{}; more --replicates or a quieter machine would decide more",
                      counted(open.size(), "case"),
                      worst >= 1 + allowed ? fmt::format(", at up to {:.2f}x", worst) : "")};
}

}  // namespace ksweep::compare
