// What Judge does with an answer that differs from its reference: it gathers the evidence for the
// excuses of excuses.h, and for chance, undefined elements and a free choice of signs.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/checking/excuses.h"
#include "harness/checking/judge.h"
#include "harness/checking/rounding.h"
#include "harness/core/ranges.h"

namespace ksweep {
namespace {

using namespace protocol;
using enum Agreement::Result;

/// A reference that takes random numbers gets so many chances to disagree with itself.
constexpr int tries_if_drawing = 16;

bool lacks_numbers(const Deviation& deviation) { return std::isinf(deviation.largest_error); }

bool have_same_outputs(const Kept& first, const Kept& second) {
  return std::ranges::equal(outputs_of(first.answer), outputs_of(second.answer), {},
                            &Description::sizes, &Description::sizes);
}

}  // namespace

void Judge::recheck(const Kept& ours, const Kept& expected) try {
  Agreement& agreement = latest_.agreement;
  if (discovers_undefined(ours, expected)) latest_ = compare(ours, expected);
  if (agreement.result == differs && discovers_rounding(ours)) latest_ = compare(ours, expected);
  if (agreement.result != differs) return;
  if (const auto random = if_random(ours, expected)) {
    agreement = *random;
    return;
  }

  Evidence evidence;
  if (!states_tolerance() || ours.values.kind != ValueSet::Kind::original)
    latest_ = allow_for_rounding(ours, expected, evidence);
  if (agreement.result != differs) return;
  if (const auto signs = by_signs(ours, expected, evidence)) {
    agreement = *signs;
  } else if (latest_.is_rechecked && excuses::are_only_tipped(latest_.parts)) {
    agreement = {undecidable,
                 "its integers differ, but no more often than rounding changes the reference's own "
                 "integers"};
  } else if (latest_.is_rechecked && checks_.is_own_reference &&
             excuses::is_merely_inexact(latest_.parts)) {
    agreement = {
        .result = undecidable,
        .detail = fmt::format(
            "it differs from the same code in float64, by up to {:.2g} of its largest element",
            agreement.relative_error),
        .relative_error = agreement.relative_error,
        .is_inexact = true};
  } else if (could_be_narrow_reference()) {
    agreement = {
        undecidable,
        fmt::format("{}, but its reference ran only in {}, so the error may be the reference's",
                    agreement.detail, references_.use().dtype)};
  }
} catch (const RequestFailed& failed) {
  recheck_stopped_by_ = failed.failure.outcome;
  const bool ran_out =
      recheck_stopped_by_ == Outcome::oom || recheck_stopped_by_ == Outcome::timeout;
  // The answer stays as it was judged, unless a finished recheck would probably have passed it.
  if (ran_out &&
      (could_be_narrow_reference() || excuses::differ_only_in_indices(latest_.parts, inputs_) ||
       excuses::could_be_rounding(latest_.agreement, tolerance::epsilon(inputs_, lowered()))))
    throw;
}

bool Judge::could_be_narrow_reference() const {
  const double epsilon = references_.use().narrow_epsilon;
  const auto is_coarser = [&](const Part& part) {
    return part.agreement.result == differs &&
           tolerance::epsilon_of(part.ours, inputs_, lowered()) > epsilon;
  };
  return epsilon > 0 && std::ranges::none_of(latest_.parts, is_coarser) &&
         excuses::could_be_reference(latest_.parts);
}

bool Judge::discovers_undefined(const Kept& ours, const Kept& expected) try {
  return !requests_->ask(FindUndefined{references_.completed({.name = expected.name}, ours)}).equal;
} catch (const Raised&) {  // Not every reference can run while its operators are watched.
  return false;
}

std::optional<Agreement> Judge::if_random(const Kept& ours, const Kept& expected) {
  Agreement random{.result = undecidable, .detail = "the reference is random", .is_random = true};
  std::vector<Deviation> between;
  const auto is_near = [](const Deviation& one) { return one.worst <= 1; };
  for (int tries = 0; std::ranges::all_of(between, is_near); ++tries) {
    // Answers that are random in few ways, as where whole samples are dropped, often agree.
    if (tries == (expected.answer.draws ? tries_if_drawing : 1))
      return ours.answer.draws && expected.answer.draws ? std::optional{random} : std::nullopt;
    const Kept again = reference(ours, {.name = other,
                                        .seed = seed_for(fmt::format("recheck {}", tries)),
                                        .source = RunReference::Source::anew});
    if (!have_same_outputs(again, expected)) return random;
    between = measure(again, expected, latest_.parts);
  }

  // What two of its calls agree on still holds: the shapes, and being finite.
  for (std::size_t i = 0; i < between.size(); ++i) {
    const Part& part = latest_.parts[i];
    if (part.agreement.result == differs &&
        (part.ours.sizes != part.expected.sizes ||
         (lacks_numbers(part.deviation) && !lacks_numbers(between[i]))))
      return Agreement{differs,
                       fmt::format("the reference is random, but {} {}", part.ours.title(),
                                   part.agreement.detail),
                       part.agreement.relative_error};
  }
  return random;
}

void Judge::add_errors(const Kept& moved, const Kept& expected, const Parts& parts,
                       Evidence& evidence) {
  if (outputs_of(moved.answer).size() != outputs_of(expected.answer).size()) return;
  const bool is_own = evidence.own && moved.name == evidence.own->name;
  const std::vector<Deviation> deviations = measure(moved, expected, parts);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    tolerance::ReferenceErrors& errors = evidence.errors[parts[i].ours.name];
    is_own ? errors.add_own(deviations[i]) : errors.add_nudged(deviations[i]);
  }
  requests_->ask(AddSensitivity{expected.name, moved.name, is_own});
}

// Every other direction is in the inputs' dtype, which shows the reference's own errors anew. No
// nudge reveals those of a sum that cancels whatever its inputs are.
Kept Judge::nudged_reference(const Kept& ours, const Evidence& evidence, int direction,
                             double sign) {
  const bool is_narrow = direction % 2 == 1 && evidence.own && !checks_.is_own_reference;
  RunReference request = is_narrow ? unwidened(other) : RunReference{.name = other};
  request.seed = seed_for(fmt::format("nudge {}", direction));
  const Descriptions outputs =
      filter(map_each(evidence.first, &Part::ours), std::not_fn(&Description::is_gradient));
  // The last stands for a parameter, whose own dtype only the worker knows.
  request.nudges = tolerance::nudges(joined(inputs_, {Description{}}), outputs, lowered());
  for (double& share : request.nudges) share *= sign;
  request.weight_nudge = request.nudges.back();
  request.nudges.pop_back();
  return reference(ours, request);
}

Comparison Judge::allow_for_rounding(const Kept& ours, const Kept& expected, Evidence& evidence) {
  Parts parts = evidence.first = latest_.parts;
  for (Part& part : parts) set_tolerance(part, ours, &evidence);
  evidence.own = unwidened_reference(ours);
  // An operator's errors in the inputs' dtype are the very ones in question.
  if (evidence.own && !checks_.is_own_reference)
    add_errors(*evidence.own, expected, parts, evidence);
  // Without sensitivity from nudges first, since that could make the tolerance too wide to tell.
  Comparison comparison = compare(ours, expected, &evidence);

  const bool is_small = std::ranges::all_of(
      joined(forward_parts(ours.answer), inputs_), [](const Description& tensor) {
        return element_count(tensor.sizes) <= tolerance::small_elements;
      });
  const int directions = (is_small ? 3 : 1) * tolerance::nudge_directions;
  for (int direction = 0; direction < directions; ++direction) {
    if (comparison.agreement.result < (direction == 0 ? undecidable : differs)) break;
    // Both ways, so that an input near a kink, as of relu, is sure to cross it.
    for (const double sign : {1, -1})
      add_errors(nudged_reference(ours, evidence, direction, sign), expected, comparison.parts,
                 evidence);
    comparison = compare(ours, expected, &evidence);
    if (std::ranges::any_of(comparison.parts, excuses::is_past_excusing)) break;
  }
  return comparison;
}

std::optional<Agreement> Judge::by_signs(const Kept& ours, const Kept& expected,
                                         const Evidence& evidence) {
  const Signs signs =
      requests_->ask(AlignSigns{"aligned", ours.name, expected.name, tolerance::of_signs});
  if (!signs.flipped) return std::nullopt;
  const Kept aligned{"aligned",
                     ours.values,
                     {.parts = forward_parts(ours.answer), .parameters = ours.answer.parameters}};
  if (compare(aligned, expected, latest_.is_rechecked ? &evidence : nullptr).agreement.result ==
      differs)
    return std::nullopt;
  if (signs.orthonormal && (outputs_of(ours.answer).size() > 1 || checks_.is_own_reference))
    return Agreement{undecidable,
                     "only the signs of its factors differ, and either sign may be right; give the "
                     "Workload a check function"};
  return Agreement{differs,
                   "only signs of whole rows or columns differ: " + latest_.agreement.detail,
                   latest_.agreement.relative_error};
}

std::string Judge::precision_advice(const Kept& ours) try {
  if (!latest_.is_rechecked || !excuses::could_be_precision(latest_.parts) || !lowered().empty() ||
      tolerance::epsilon(inputs_) != tolerance::epsilon("float32") ||
      rounding_under(tf32_everywhere(), ours).empty())
    return "";
  for (const auto& [precision, remedy] :
       {std::pair{"tf32",
                  "TF32's precision: pass -a tf32=true (or -a autocast=DTYPE, if it uses that), or "
                  "give tl.dot input_precision=\"ieee\""},
        std::pair{"bfloat16",
                  "bfloat16's precision: pass -a autocast=bfloat16, or state a tolerance"}}) {
    supposed_ = precision;
    Evidence evidence;
    const bool passes =
        allow_for_rounding(ours, expected(ours.values), evidence).agreement.result != differs;
    supposed_.clear();
    if (passes) return std::string{"it would pass at "} + remedy;
  }
  return "";
} catch (const RequestFailed&) {
  supposed_.clear();
  return "";
}

}  // namespace ksweep
