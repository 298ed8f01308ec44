// Comparing one answer with its reference. recheck.cpp has what follows if it differs.

#include "harness/checking/judge.h"

#include <fmt/format.h>

#include <cmath>

#include "harness/checking/excuses.h"
#include "harness/checking/rounding.h"
#include "harness/core/checksum.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using namespace protocol;
using enum Agreement::Result;
using Role = Description::Role;

bool is_inexact(const Description& tensor) { return tolerance::epsilon(tensor.dtype) > 0; }

bool has_gradients(const Answer& answer) {
  return std::ranges::any_of(answer.parts, &Description::is_gradient);
}

/// Where every parameter of the workload has its partner, one that is left over was left out.
Agreement judge_gradients(const Answer& ours, const Answer& expected) {
  Agreement agreement;
  if (has_gradients(ours) && !has_gradients(expected)) {
    agreement.add("the check", {undecidable, "saw no gradient"});
  } else if (expected.unpaired.empty() && expected.parameters > ours.parameters) {
    agreement.add(
        "the workload",
        {differs, fmt::format("finds gradients for {}, and its reference for {}",
                              counted(ours.parameters, "parameter"), expected.parameters)});
  }
  return agreement;
}

/// What a recheck leaves of a part's agreement. `own` is the reference in the inputs' dtype.
Agreement excused(const Part& part, const std::optional<Kept>& own) {
  Agreement agreement = part.agreement;
  if (const Description* const same = own ? find_part(own->answer, part.ours.name) : nullptr)
    agreement = excuses::by_own_shape(part, *same).value_or(agreement);
  if (agreement.result == differs && excuses::has_unstable_indices(part))
    return {undecidable, "has indices that rounding changes in the reference too"};
  // An error over an expected value that stands for zero is no figure of accuracy.
  if (agreement.result == agrees && tolerance::is_negligible(part.deviation))
    agreement.relative_error = 0;
  return agreement;
}

/// Whether it is zero but for rounding, beside the answer's other parts.
bool vanishes(const Part& part, const Parts& parts) {
  double largest = 0;
  for (const Part& other : parts) largest = std::max(largest, other.deviation.largest_ordinary);
  return excuses::is_noise(part, largest) ||
         excuses::is_vanishing_gradient(part, largest_of(parts, part.ours.role));
}

}  // namespace

Judge::Judge(Requests& requests, const Prepare& request, Checks checks, Descriptions inputs,
             Switches switches, const ReferenceOptions& options)
    : requests_(&requests),
      request_(&request),
      checks_(std::move(checks)),
      inputs_(std::move(inputs)),
      switches_(std::move(switches)),
      references_(requests, request, inputs_, options) {}

Agreement Judge::judge(const Kept& ours) {
  if (checks_.own_check) {
    const RunCheck request{.values = ours.values.name, .gradients = ours.has_graph};
    const Agreement agreement = by_own_check(ours, request);
    return agreement.result == differs && discovers_rounding(ours) ? by_own_check(ours, request)
                                                                   : agreement;
  }
  const Kept& expected = expected_for(ours);
  latest_ = compare(ours, expected);
  if (latest_.agreement.result > agrees && latest_.is_paired) recheck(ours, expected);
  if (latest_.agreement.result == differs && recheck_stopped_by_ == Outcome::ok &&
      references_.distrusts(ours, expected)) {
    forget(ours.values);
    return judge(ours);
  }
  for (const Part& part : latest_.parts) {
    if (ours.values.kind == ValueSet::Kind::original && !part.deviation.all_finite)
      add_once(unbounded_, part.ours.name);
  }
  return latest_.agreement;
}

Agreement Judge::judge_by(RunReference::Source source, const Kept& ours) {
  if (checks_.own_check)
    return by_own_check(
        ours, {.values = ours.values.name, .of_timed = source == RunReference::Source::timed});
  return compare(ours, reference(ours, {.name = other, .source = source})).agreement;
}

bool Judge::holds_for(const Kept& ours, const ValueSet& values) {
  if (checks_.own_check) return by_own_check(ours, {.values = values.name}).result != differs;
  return requests_->ask(AreEqual{expected(values).name, expected(ours.values).name, true}).equal;
}

std::optional<Kept> Judge::admits(const ValueSet& values) {
  try {
    const Kept kept = reference({.values = values}, {.name = other});
    // Beside masks, which the original values gave too.
    const Parts parts =
        map_each(filter(kept.answer.parts,
                        [&](const Description& part) { return !contains(unbounded_, part.name); }),
                 [](const Description& part) {
                   return Part{.tolerance = {.element = {.part = part.name}}};
                 });
    const bool is_finite = std::ranges::all_of(
        measure(kept, kept, parts),
        [](const Deviation& deviation) { return deviation.all_finite || deviation.left_out; });
    return is_finite ? std::optional{kept} : std::nullopt;
  } catch (const Raised&) {
    return std::nullopt;
  }
}

Agreement Judge::by_own_check(const Kept& ours, RunCheck request) {
  const double epsilon = tolerance::epsilon(outputs_of(ours.answer), lowered());
  request.name = ours.name;
  request.tolerance = tolerance::for_rounding(epsilon, {}, {}).element;
  request.tolerance.relative = 1;
  request.underflow = tolerance::underflow();
  const OwnCheck check = requests_->ask(request);
  Agreement agreement = ksweep::judge(check, epsilon);
  if (!request.gradients || !differentiates(*request_) || agreement.result == nothing)
    return agreement;
  if (!check.saw_gradients)
    agreement.add("the check", {undecidable, "saw no gradient"});
  else if (check.parameters > 0)
    agreement.add("the check", {undecidable, "saw no parameter's gradient"});
  return agreement;
}

const Kept& Judge::expected_for(const Kept& ours) {
  if (const auto known = expected_.find(ours.values.name); known != expected_.end())
    return known->second;
  const Kept expected = references_.expected(ours, std::bind_front(&Judge::are_close, this));
  return expected_[ours.values.name] = expected;
}

bool Judge::are_close(const Kept& actual, const Kept& expected) {
  return actual.answer.parts.size() == expected.answer.parts.size() &&
         compare(actual, expected).agreement.result != differs;
}

RunReference Judge::unwidened(const char* name) const {
  const std::string precision = lowered();
  return {.name = name, .precision = "", .autocast = precision == "tf32" ? "" : precision};
}

std::optional<Kept> Judge::unwidened_reference(const Kept& like) {
  try {
    Kept own = reference(like, unwidened("own"));
    if (outputs_of(own.answer).size() == outputs_of(like.answer).size()) return own;
  } catch (const Raised&) {  // NOLINT(bugprone-empty-catch): it may hold float64 weights.
  }
  return std::nullopt;
}

// The axis also says how a user's own kernel may round, on any device.
bool Judge::is_tf32_asked() const {
  return text_of(request_->point, "tf32") == "true" && !checks_.is_own_reference;
}

std::string Judge::lowered() const {
  if (!supposed_.empty()) return supposed_;
  if (!request_->autocast.empty()) return request_->autocast;
  // A scenario's own check has no reference whose operators could show a product.
  return checks_.own_check && is_tf32_asked() ? "tf32" : rounding_.value_or("");
}

// A user's kernel, or a CUDA graph, shows no operator. It may round as PyTorch would have rounded
// the operators of its reference.
std::string Judge::rounding_under(const Switches& switches, const Kept& ours) {
  std::string rounding = find_rounding(*requests_, {}, switches);
  if (!rounding.empty() || checks_.own_check || checks_.is_own_reference) return rounding;
  return find_rounding(*requests_,
                       {references_.completed({.name = other}, {.values = ours.values})}, switches);
}

bool Judge::discovers_rounding(const Kept& ours) {
  if (rounding_ || !lowered().empty()) return false;
  rounding_ = "";
  try {
    rounding_ = rounding_under(is_tf32_asked() ? tf32_everywhere() : switches_, ours);
  } catch (const RequestFailed& failed) {  // The answer then stays wrong.
    recheck_stopped_by_ = failed.failure.outcome;
  }
  return !rounding_->empty();
}

void Judge::set_tolerance(Part& part, const Kept& ours, const Evidence* evidence) const {
  const StatedTolerance stated = tolerance::with_growth(checks_.tolerance, part.ours,
                                                        joined(inputs_, outputs_of(ours.answer)));
  const double epsilon = tolerance::epsilon_of(part.ours, inputs_, lowered());
  const tolerance::Tolerance rounded = tolerance::for_rounding(epsilon, stated, part.ours);
  tolerance::Tolerance& own = part.tolerance;
  own = tolerance::for_part(epsilon, stated, part.ours, part.expected, inputs_);
  if (ours.values.kind >= ValueSet::Kind::extreme) {
    own.element.scaling = {.least_slice = own.element.scaling.least_slice};
  } else if (!states_tolerance() && !checks_.is_own_reference) {
    own.mean = tolerance::mean_limit(part.ours);
    own.element.updates = !part.ours.is_gradient() && own.element.relative > 0;
    own.lost_update = tolerance::most_lost_update;
  }
  if (epsilon > 0 && references_.use().narrow_epsilon >= epsilon && !stated.relative)
    own = tolerance::for_two_sides(own);
  part.rounding = own.element.relative;
  if (evidence == nullptr) return;
  part.errors = value_or(evidence->errors, part.ours.name);
  own = tolerance::widened(own, part.errors, part.ours);
  if (states_tolerance() && own.element.relative > 0)
    own.element.relative = std::max(own.element.relative, tolerance::least_on_other_values);
  // Selecting rounds nothing, but the values may have been through a function such as softmax.
  own.element.selected = std::max(rounded.element.relative / 4, tolerance::epsilon("float64"));
  const auto first = std::ranges::find(evidence->first, part.ours.name,
                                       [](const Part& one) { return one.ours.name; });
  if (part.ours.is_gradient() && first != evidence->first.end()) {
    const bool is_parameter = part.ours.role == Role::parameter_gradient;
    own =
        tolerance::for_cancellation(own, epsilon, first->deviation.typical,
                                    is_parameter ? largest_of(evidence->first, part.ours.role) : 0);
  }
}

std::vector<Deviation> Judge::measure(const Kept& actual, const Kept& expected,
                                      const Parts& parts) {
  const auto tolerances = map_each(parts, [](const Part& part) { return part.tolerance.element; });
  return requests_->ask(Compare{actual.name, expected.name, tolerances, tolerance::underflow()})
      .deviations;
}

Comparison Judge::compare(const Kept& ours, const Kept& expected, const Evidence* evidence) {
  Pairing pairing = pair_parts(ours.answer, expected.answer);
  if (pairing.mismatch.result == differs) return {.agreement = pairing.mismatch};
  Parts& parts = pairing.parts;
  if (ours.values.kind == ValueSet::Kind::saturating)
    std::erase_if(parts, [](const Part& part) { return !is_inexact(part.ours); });
  for (Part& part : parts) set_tolerance(part, ours, evidence);
  const std::vector<Deviation> deviations = measure(ours, expected, parts);
  for (std::size_t i = 0; i < parts.size(); ++i) parts[i].deviation = deviations[i];

  Agreement agreement;
  bool has_noise = false;
  for (Part& part : parts) {
    Agreement& one = part.agreement = judge_part(part, expected);
    if (evidence != nullptr) {
      one = excused(part, evidence->own);
      if (one.result > agrees && vanishes(part, parts)) {
        one = {};
        has_noise = true;
      }
    }
    const bool is_effect = part.ours.role == Role::input || part.ours.role == Role::buffer;
    agreement.add((is_effect ? "after the call, " : "") + part.ours.title(), one);
  }
  if (has_noise && agreement.result == nothing) {
    agreement = {undecidable, "the answer is zero but for rounding"};
  } else if (const Agreement gradients = judge_gradients(ours.answer, expected.answer);
             gradients.result > agreement.result) {
    agreement = {gradients.result, gradients.detail, agreement.relative_error};
  }
  return {parts, pairing.unmatched, agreement, true, evidence != nullptr};
}

Agreement Judge::judge_part(const Part& part, const Kept& expected) const {
  if (contains(expected.answer.unpaired, part.ours.name)) {
    if (std::isinf(part.deviation.largest_error)) return {differs, "is not finite"};
    return {undecidable,
            "has no partner: the reference has no parameter of the same values, so give both the "
            "same weights"};
  }
  Agreement agreement = ksweep::judge(part.ours, part.expected, part.tolerance, part.deviation);
  // An answer must not earn a wider tolerance by being rounded further than it was asked to be.
  const std::string& dtype = part.ours.dtype;
  const double given = tolerance::epsilon(inputs_, lowered());
  const bool coarse =
      part.ours.role != Role::buffer &&
      tolerance::epsilon(dtype) > std::max(given, tolerance::epsilon(part.expected.dtype));
  if (agreement.result == agrees && coarse && given > 0 && !checks_.tolerance.relative &&
      std::ranges::none_of(inputs_, [&](const Description& input) {
        return tolerance::epsilon(input.dtype) >= tolerance::epsilon(dtype);
      }))
    return {undecidable, "has a coarser dtype than its inputs; state a tolerance" +
                             (dtype.ends_with("float16") ? ", or pass -a autocast=" + dtype : "")};
  return agreement;
}

/// Halved, since a worker counts up from it.
std::int64_t Judge::seed_for(const std::string& purpose) const {
  return derive_seed(request_->seed, purpose) / 2;
}

}  // namespace ksweep
