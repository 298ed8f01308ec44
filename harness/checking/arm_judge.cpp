#include "harness/checking/arm_judge.h"

#include <algorithm>
#include <cmath>

#include "harness/checking/excuses.h"
#include "harness/checking/rounding.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using namespace protocol;
using enum Agreement::Result;

double epsilon_for(const Part& part, const Examined& expected, const ArmTerms& terms) {
  const double own = tolerance::epsilon_of(part.ours, expected.reads, terms.lowered);
  if (!terms.is_narrow) return own;
  return std::max({own, tolerance::epsilon(joined(expected.reads, {part.expected})),
                   tolerance::epsilon(terms.lowered)});
}

void set_tolerance(Part& part, const Examined& expected, const ArmTerms& terms) {
  const StatedTolerance stated =
      tolerance::with_growth({}, part.ours, joined(expected.reads, expected.parts));
  part.tolerance = tolerance::for_part(epsilon_for(part, expected, terms), stated, part.ours,
                                       part.expected, expected.reads);
  if (terms.is_narrow) part.tolerance = tolerance::for_two_sides(part.tolerance);
  part.rounding = part.tolerance.element.relative;
}

bool all_that_differ(const Parts& parts, const auto& holds) {
  return std::ranges::all_of(
      parts, [&](const Part& part) { return part.agreement.result != differs || holds(part); });
}

}  // namespace

void ArmJudge::measure(const KeptArm& ours, const KeptArm& expected, Parts& parts, bool both_wide) {
  const std::vector<Deviation> deviations =
      requests_
          ->ask(CompareArms{
              .actual = ours.file.path(),
              .expected = expected.file.path(),
              .both_wide = both_wide,
              .tolerances = map_each(parts, [](const Part& one) { return one.tolerance.element; }),
              .expected_parts = map_each(parts, [](const Part& one) { return one.expected.name; }),
              .underflow = tolerance::underflow(),
              .shelving = shelving_})
          .deviations;
  for (std::size_t i = 0; i < parts.size(); ++i) parts[i].deviation = deviations[i];
}

Agreement ArmJudge::judge_alone(KeptArm& arm) {
  Parts parts = map_each(arm.examined.parts, [&](const Description& one) {
    Part part{.ours = one, .expected = one};
    set_tolerance(part, arm.examined, {});
    part.tolerance.element.statistics = true;
    return part;
  });
  if (!arm.own_errors) {
    measure(arm, arm, parts, false);
    auto& errors = arm.own_errors.emplace();
    for (const Part& part : parts) errors[part.ours.name] = part.deviation;
  }
  Agreement agreement;
  for (const Part& part : parts) {
    const Deviation deviation = arm.own_errors->at(part.ours.name);
    if (tolerance::is_negligible(deviation) && parts.size() > 1) continue;
    Agreement one = ksweep::judge(part.ours, part.expected, part.tolerance, deviation);
    const bool is_of_use = std::isfinite(deviation.largest_error) &&
                           tolerance::statistics(deviation).mean <= tolerance::useless;
    if (one.result == differs) {
      one.result = is_of_use ? agrees : undecidable;
      one.detail = "is far from its own answer in float64";
    }
    agreement.add(part.ours.title(), one);
  }
  return agreement;
}

Agreement ArmJudge::compare(const KeptArm& ours, KeptArm& expected, Parts& parts,
                            const ArmTerms& terms) {
  if (terms.is_recheck) judge_alone(expected);
  const Parts first = parts;
  for (Part& part : parts) {
    const double typical = part.deviation.typical;
    set_tolerance(part, expected.examined, terms);
    if (!terms.is_recheck) continue;
    part.errors.add_own(expected.own_errors.value().at(part.expected.name));
    part.errors.movement = part.errors.own.largest_error;
    part.tolerance = tolerance::widened(part.tolerance, part.errors, part.ours);
    if (part.ours.is_gradient()) {
      part.tolerance = tolerance::for_cancellation(
          part.tolerance, epsilon_for(part, expected.examined, terms), typical, 0);
    }
  }
  measure(ours, expected, parts, terms.both_wide);
  double largest = 0;
  for (const Part& part : parts) largest = std::max(largest, part.deviation.largest_ordinary);
  Agreement agreement;
  for (Part& part : parts) {
    part.agreement = ksweep::judge(part.ours, part.expected, part.tolerance, part.deviation);
    if (terms.is_recheck && part.agreement.result > agrees &&
        (excuses::is_noise(part, largest) ||
         excuses::is_vanishing_gradient(part, largest_of(first, part.ours.role))))
      part.agreement = {};
    agreement.add(part.ours.title(), part.agreement);
  }
  return agreement.result == nothing ? Agreement{undecidable, "the answer is zero but for rounding"}
                                     : agreement;
}

std::string ArmJudge::excuse(const KeptArm& ours, KeptArm& expected, Parts parts, ArmTerms terms) {
  const Examined& theirs = expected.examined;
  if (ours.examined.is_random || theirs.is_random) return "one of the two arms is random";
  const auto is_tipped = [&](const Part& part) {
    const bool has_steps = part.tolerance.element.step > 0;
    return (has_steps ? part.deviation.worst <= 1 : tolerance::epsilon(part.ours.dtype) == 0) &&
           tolerance::epsilon(theirs.reads) > 0 &&
           tolerance::statistics(part.deviation).unequal <= tolerance::useless;
  };
  if (all_that_differ(parts, is_tipped))
    return "so few integers or quantised values differ that rounding could be the cause";
  const auto is_slight = [&](const Part& part) {
    return !tolerance::has_gain(tolerance::statistics(part.deviation), part.tolerance.gain) &&
           excuses::could_be_rounding(part.agreement, 2 * epsilon_for(part, theirs, terms));
  };
  if (terms.is_narrow && all_that_differ(parts, is_slight))
    return "the other arm has rounding errors too";
  if (ours.examined.is_plain) {
    terms.both_wide = true;
    return compare(ours, expected, parts, terms).result == agrees ? "the two agree in float64" : "";
  }
  const bool may_use_tf32 = terms.lowered.empty() &&
                            tolerance::epsilon(theirs.reads) == tolerance::epsilon("float32") &&
                            !rounding_in(theirs.operators, tf32_everywhere()).empty();
  terms.lowered = "tf32";
  return may_use_tf32 && compare(ours, expected, parts, terms).result == agrees
             ? "it agrees at TF32's precision, which is the default of tl.dot"
             : "";
}

Agreement ArmJudge::judge(const KeptArm& ours, KeptArm& expected, const ArmPairing& pairing) {
  const Examined& theirs = expected.examined;
  ArmTerms terms{.lowered = pairing.has_rounded_inputs
                                ? "bfloat16"
                                : rounding_in(theirs.operators, ours.switches),
                 .is_narrow = theirs.is_narrow || pairing.has_rounded_inputs};
  Parts parts = pairing.parts;
  Agreement agreement = compare(ours, expected, parts, terms);
  terms.is_recheck = true;
  if (agreement.result > agrees) agreement = compare(ours, expected, parts, terms);
  if (agreement.result == differs) {
    if (const std::string why = excuse(ours, expected, parts, terms); !why.empty())
      agreement = {undecidable, agreement.detail + ", but " + why, agreement.relative_error};
  }
  for (const std::string& title : pairing.unwritten)
    agreement.add(title, {differs, "is not written"});
  for (const auto& [title, count] : pairing.stale)
    agreement.add(title, {differs, "keeps earlier values in " + counted(count, "element")});
  return agreement;
}

}  // namespace ksweep
