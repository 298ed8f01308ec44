// What Judge does with an answer that differs from its reference: whether rounding, chance or a
// free choice of signs explains it, and otherwise what to tell the user.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/checking/judge.h"
#include "harness/core/ranges.h"

namespace ksweep {
namespace {

using namespace protocol;
using enum Agreement::Result;

bool lacks_numbers(const Deviation& deviation) { return std::isinf(deviation.largest_error); }

bool is_useless(const Deviation& deviation) {
  // No error is measured between tensors of two shapes.
  return lacks_numbers(deviation) || tolerance::statistics(deviation).mean > tolerance::useless ||
         deviation.largest_error == 0;
}

bool is_impossible_index(const Deviation& deviation) {
  return deviation.found[0] < -1 && deviation.expected[0] >= 0;
}

/// More nudges only find kinks, which cannot explain errors in most of the elements.
bool is_past_rechecking(const Deviation& deviation) {
  return deviation.worst > 1 && tolerance::statistics(deviation).mean > tolerance::useless &&
         !deviation.selected &&
         deviation.median_sensitivity < tolerance::useless * deviation.typical / 4;
}

}  // namespace

Agreement Judge::recheck(const Kept& ours, Expected& expected, Agreement first) try {
  if (discovers_rounding(ours)) first = compare(ours, expected);
  if (first.result != differs) return first;
  requests_->begin_step();
  if (const auto agreement = if_random(ours, expected)) return *agreement;
  ReferenceErrorss reference_errorss;
  const Agreement agreement = allow_for_rounding(ours, expected, reference_errorss);
  return agreement.result == differs ? explain(ours, expected, reference_errorss, agreement)
                                     : agreement;
} catch (const RequestFailed& failed) {  // If it cannot be done, the answer stays wrong.
  supposed_.clear();
  lacked_memory_ = lacked_memory_ || failed.failure.outcome == Outcome::oom;
  lacked_time_ = lacked_time_ || failed.failure.outcome == Outcome::timeout;
  return first;
}

std::optional<Agreement> Judge::if_random(const Kept& ours, Expected& expected) {
  const std::vector<Deviation> deviations = expected.sizes;
  Kept again = reference(
      ours, {.name = "other", .seed = seed_for("recheck"), .source = RunReference::Source::anew});
  const auto limits = limits_for(ours, expected, {});
  if (again.parts().size() != expected.kept.parts().size())
    return Agreement{undecidable, "the reference is random"};
  const std::vector<Deviation> between = measure(again, expected.kept, limits);
  const bool reshaped = !std::ranges::equal(again.answer.outputs, expected.kept.answer.outputs, {},
                                            &Description::sizes, &Description::sizes);
  if (!reshaped &&
      std::ranges::all_of(between, [](const Deviation& one) { return one.worst <= 1; }))
    return std::nullopt;

  // What two of its calls agree on still holds: the shapes, and being finite.
  for (std::size_t i = 0; i < between.size() && !reshaped; ++i) {
    const Agreement one = judge_part(i, ours, expected.kept, limits[i], deviations[i]);
    const bool misshapen = i < ours.answer.outputs.size() &&
                           ours.answer.outputs[i].sizes != again.answer.outputs[i].sizes;
    if (one.result == differs &&
        (misshapen || (lacks_numbers(deviations[i]) && !lacks_numbers(between[i]))))
      return Agreement{
          differs,
          fmt::format("the reference is random, but {} {}",
                      i < ours.answer.outputs.size() ? fmt::format("output {}", i) : "a gradient",
                      one.detail),
          one.relative_error};
  }
  return Agreement{undecidable, "the reference is random"};
}

std::optional<Kept> Judge::unwidened_reference(const Kept& like) {
  const std::string precision = lowered();
  try {
    Kept own = reference(
        like, {.name = "own", .widen = false, .autocast = precision == "tf32" ? "" : precision});
    if (own.answer.outputs.size() == like.answer.outputs.size()) return own;
  } catch (const Raised&) {  // NOLINT(bugprone-empty-catch): it may hold float64 weights.
  }
  return std::nullopt;
}

void Judge::add_reference_errors(const Kept& ours, const Expected& expected, const Kept& moved,
                                 bool own, ReferenceErrorss& reference_errorss) {
  if (moved.parts().size() != expected.kept.parts().size()) return;
  const auto deviations =
      measure(moved, expected.kept, limits_for(ours, expected, reference_errorss));
  for (std::size_t i = 0; i < deviations.size(); ++i)
    own ? reference_errorss[i].add_own(deviations[i])
        : reference_errorss[i].add_nudged(deviations[i]);
  requests_->ask(AddSensitivity{expected.kept.name, moved.name, own});
}

Agreement Judge::allow_for_rounding(const Kept& ours, Expected& expected,
                                    ReferenceErrorss& reference_errorss) {
  if (states_tolerance() && ours.values == original_values) return compare(ours, expected);
  reference_errorss.assign(expected.kept.parts().size(), {});
  const std::optional<Kept> own = unwidened_reference(ours);
  const tolerance::Descriptions call = joined(ours.answer.outputs, inputs_);
  const double epsilon = tolerance::epsilon(call, lowered());
  const double step = tolerance::nudge *
                      tolerance::limits(epsilon, tolerance::with_growth({}, call.at(0), call), {})
                          .allowance.relative;

  // An operator's errors in the inputs' dtype are the very ones in question.
  if (own && !checks_.is_own_reference)
    add_reference_errors(ours, expected, *own, true, reference_errorss);
  // Without sensitivity from nudges first, since that could make the tolerance too wide to tell.
  Agreement agreement = compare(ours, expected, reference_errorss, own);
  const bool is_small = std::ranges::all_of(call, [](const Description& tensor) {
    return element_count(tensor.sizes) <= tolerance::small_elements;
  });
  for (int direction = 0;
       direction < (is_small ? 3 : 1) * tolerance::nudge_directions &&
       (agreement.result == differs || (direction == 0 && agreement.result == undecidable));
       ++direction) {
    requests_->begin_step();
    // Both ways, so that an input near a kink, as of relu, is sure to cross it.
    for (const double nudge : {step, -step}) {
      const Kept moved = reference(
          ours,
          {.name = "other", .nudge = nudge, .seed = seed_for(fmt::format("nudge {}", direction))});
      add_reference_errors(ours, expected, moved, false, reference_errorss);
    }
    agreement = compare(ours, expected, reference_errorss, own);
    if (std::ranges::any_of(expected.sizes, is_past_rechecking)) break;
  }
  return agreement;
}

Agreement Judge::explain(const Kept& ours, Expected& expected,
                         const ReferenceErrorss& reference_errorss, Agreement agreement) {
  const std::vector<Deviation> deviations = expected.sizes;
  if (const Signs signs =
          requests_->ask(AlignSigns{"aligned", ours.name, expected.kept.name, tolerance::of_signs});
      signs.flipped) {
    const Kept aligned{"aligned",
                       ours.values,
                       {.outputs = ours.answer.outputs, .parameters = ours.answer.parameters}};
    if (compare(aligned, expected, reference_errorss).result != differs) {
      if (signs.orthonormal && (ours.answer.outputs.size() > 1 || checks_.is_own_reference))
        return {
            undecidable,
            "only the signs of its factors differ, and those are free; give a check to judge them"};
      return {differs, "only signs of whole rows or columns differ: " + agreement.detail,
              agreement.relative_error};
    }
  }

  // Rounding can tip a comparison, and so change an integer by any amount.
  const auto parts = ours.parts();
  const auto limits = limits_for(ours, expected, reference_errorss);
  bool only_tipped = !reference_errorss.empty() && agreement.is_of_output;
  bool useless = false;
  bool could_be_rounding = true;
  for (std::size_t i = 0; i < limits.size(); ++i) {
    if (judge_part(i, ours, expected.kept, limits[i], deviations[i]).result != differs) continue;
    const double unequal = tolerance::statistics(deviations[i]).unequal;
    only_tipped = only_tipped && tolerance::epsilon(parts[i]->dtype) == 0 &&
                  parts[i]->dtype != "int8" && !deviations[i].selected &&
                  !is_impossible_index(deviations[i]) && unequal > 0 &&
                  unequal <= std::min(2 * reference_errorss[i].unequal, tolerance::widest);
    useless = useless || is_useless(deviations[i]);
    could_be_rounding = could_be_rounding &&
                        (!is_useless(deviations[i]) || tolerance::is_negligible(deviations[i]));
  }
  if (only_tipped)
    return {undecidable, "its integers differ no more often than rounding changes the reference's"};
  if (checks_.is_own_reference && !useless && !reference_errorss.empty()) {
    return {.result = undecidable,
            .detail = fmt::format(
                "inexact against itself in float64, by up to {:.2g} of its largest element",
                agreement.relative_error),
            .relative_error = agreement.relative_error,
            .is_inexact = true};
  }

  // A few numbers may come close by chance, and so may a remembered answer.
  const bool has_many = std::ranges::any_of(
      parts, [](const auto& part) { return part && element_count(part->sizes) >= 16; });
  if (!has_many || ours.values != original_values || !could_be_rounding ||
      reference_errorss.empty() || tolerance::epsilon(inputs_) != tolerance::epsilon("float32") ||
      !lowered().empty())
    return agreement;
  for (const auto& [precision, remedy] :
       {std::pair{"tf32",
                  "TF32's precision: pass -a tf32=true (or -a autocast=DTYPE, if it uses that), or "
                  "give tl.dot input_precision=\"ieee\""},
        std::pair{"bfloat16",
                  "bfloat16's precision: pass -a autocast=bfloat16, or state a tolerance"}}) {
    supposed_ = precision;
    ReferenceErrorss wider;
    const bool passes = allow_for_rounding(ours, expected, wider).result != differs;
    supposed_.clear();
    if (passes)
      return {differs, agreement.detail + "; it would pass at " + remedy, agreement.relative_error};
  }
  return agreement;
}

}  // namespace ksweep
