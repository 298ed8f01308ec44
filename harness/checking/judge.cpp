// Comparing one answer with its reference. recheck.cpp has what follows if it differs.

#include "harness/checking/judge.h"

#include <fmt/format.h>

#include <cmath>
#include <ranges>

#include "harness/checking/rounding.h"
#include "harness/core/checksum.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using namespace protocol;
using enum Agreement::Result;
using tolerance::Descriptions;
using tolerance::Limits;

bool is_inexact(const Description& tensor) { return tolerance::epsilon(tensor.dtype) > 0; }

std::string part_name(std::size_t place, std::size_t outputs, std::size_t inputs) {
  if (place < outputs) return fmt::format("output {}", place);
  return place < outputs + inputs
             ? fmt::format("the gradient of input {}", place - outputs)
             : fmt::format("the gradient of parameter {}", place - outputs - inputs);
}

/// Empty unless the reference itself changes an output's shape with the dtype.
std::optional<Agreement> by_own_shape(std::size_t place, const Description& ours,
                                      const Description& own, const Description& wanted) {
  if (own.sizes == wanted.sizes) return std::nullopt;
  if (place > 0 && !is_inexact(ours) && own.sizes == ours.sizes)
    return Agreement{};  // It is auxiliary.
  if (ours.sizes.size() != wanted.sizes.size()) return std::nullopt;
  return Agreement{undecidable, "has a shape that rounding changes in the reference too"};
}

/// Where every parameter of the workload has its partner, one that is left over was left out.
Agreement judge_parameters(const Answer& ours, const Answer& expected) {
  if (expected.gradients.empty() || !expected.unpaired.empty() ||
      expected.parameters <= ours.parameters)
    return {};
  return {differs, fmt::format("finds gradients for {}, and its reference for {}",
                               counted(ours.parameters, "parameter"), expected.parameters)};
}

}  // namespace

std::vector<std::optional<Description>> Kept::parts() const {
  return joined({answer.outputs.begin(), answer.outputs.end()}, answer.gradients);
}

Judge::Judge(Requests& requests, const Prepare& request, const Checks& checks, Descriptions inputs,
             Switches switches)
    : requests_(&requests),
      request_(&request),
      checks_(checks),
      inputs_(std::move(inputs)),
      switches_(std::move(switches)) {}

Agreement Judge::judge(const Kept& ours) {
  if (checks_.own_check) {
    const RunCheck request{.values = ours.values, .gradients = true};
    const Agreement agreement = by_own_check(ours, request);
    return agreement.result == differs && discovers_rounding(ours) ? by_own_check(ours, request)
                                                                   : agreement;
  }
  Expected& expected = expected_for(ours);
  const Agreement agreement = compare(ours, expected);
  const bool comparable = ours.answer.outputs.size() == expected.kept.answer.outputs.size();
  return agreement.result == differs && comparable ? recheck(ours, expected, agreement) : agreement;
}

bool Judge::passes_as_timed(const Kept& ours) {
  if (checks_.own_check)
    return by_own_check(ours, {.values = ours.values, .of_timed = true}).result != differs;
  Expected expected{reference(ours, {.name = "other", .source = RunReference::Source::timed})};
  return compare(ours, expected).result != differs;
}

bool Judge::holds_for(const Kept& ours, const std::string& values) {
  if (checks_.own_check) return by_own_check(ours, {.values = values}).result != differs;
  Expected& other = expected_.at(values);
  const Expected& own = expected_.at(ours.values);
  for (std::size_t i = 0;
       i < std::min({ours.answer.outputs.size(), own.sizes.size(), other.sizes.size()}); ++i) {
    // Tensors of unlike sizes need no comparing.
    if (std::abs(other.sizes[i].typical - own.sizes[i].typical) > 1e-9 * own.sizes[i].typical)
      return false;
  }
  return are_equal(own.kept, other.kept);
}

bool Judge::are_equal(const Kept& first, const Kept& second) {
  const auto& outputs = first.answer.outputs;
  if (!std::ranges::equal(outputs, second.answer.outputs, {}, &Description::sizes,
                          &Description::sizes))
    return false;
  const auto deviations =
      measure(first, second, std::vector<Limits>(outputs.size(), {{.relative = 0}}));
  return std::ranges::all_of(deviations, [](const Deviation& one) { return one.worst == 0; });
}

bool Judge::admits(const std::string& values) {
  try {
    const Kept kept = reference({.values = values}, {.name = "other"});
    const auto deviations = measure(kept, kept, std::vector<Limits>(kept.answer.outputs.size()));
    const auto& usual = expected_.at(original_values).sizes;
    // Beside masks, which the original values gave too.
    return std::ranges::equal(deviations, usual | std::views::take(deviations.size()),
                              [](const Deviation& now, const Deviation& then) {
                                return now.all_finite || !then.all_finite;
                              });
  } catch (const Raised&) {
    return false;
  }
}

Agreement Judge::by_own_check(const Kept& ours, RunCheck request) {
  const double epsilon = tolerance::epsilon(ours.answer.outputs, lowered());
  request.name = ours.name;
  request.allowance = tolerance::limits(epsilon, {}, {}).allowance;
  request.allowance.relative = 1;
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

Judge::Expected& Judge::expected_for(const Kept& ours) {
  if (const auto known = expected_.find(ours.values); known != expected_.end())
    return known->second;
  const RunReference request{.name = "expected " + ours.values};
  try {
    return expected_[ours.values] = {reference(ours, request)};
  } catch (const Raised& failed) {
    if (failed.failure.outcome == Outcome::skipped) throw;
    if (request_->call)
      throw Raised{{{Outcome::skipped,
                     "the reference failed: " + first_line(failed.failure.evidence, 200)}}};
    if (!expected_.empty() || !widen_) throw;
  }
  widen_ = false;  // A reference that holds float32 weights of its own cannot take float64.
  return expected_for(ours);
}

Kept Judge::reference(const Kept& like, RunReference request) {
  request.values = like.values;
  request.like = like.name;
  request.widen = request.widen && widen_;
  // Where nothing can be widened, an operator's reference is at least not the very computation.
  request.rearrange =
      request_->call && tolerance::epsilon(inputs_) <= tolerance::epsilon("float64");
  return {request.name, like.values, requests_->ask(request)};
}

std::string Judge::lowered() const {
  if (!supposed_.empty()) return supposed_;
  if (!request_->autocast.empty()) return request_->autocast;
  // The axis also says how a user's own kernel may round, on any device.
  const bool is_asked = text_of(request_->point, "tf32") == "true" && !checks_.is_own_reference;
  return is_asked ? "tf32" : rounding();
}

// A user's kernel, or a CUDA graph, shows no operator. It may round as PyTorch would have rounded
// the operators of its reference.
bool Judge::discovers_rounding(const Kept& ours) {
  if (rounding_ || !lowered().empty()) return false;
  rounding_ = "";
  try {
    rounding_ = find_rounding(*requests_, {}, switches_);
    if (rounding_->empty() && !checks_.own_check && !checks_.is_own_reference) {
      const RunReference call{.name = "other", .values = ours.values, .widen = widen_};
      rounding_ = find_rounding(*requests_, {call}, switches_);
    }
  } catch (const RequestFailed& failed) {  // The answer then stays wrong.
    lacked_memory_ = lacked_memory_ || failed.failure.outcome == Outcome::oom;
  }
  return !rounding_->empty();
}

std::vector<Limits> Judge::limits_for(const Kept& ours, const Expected& expected,
                                      const ReferenceErrorss& reference_errorss) const {
  const auto parts = ours.parts();
  const auto wanted = expected.kept.parts();
  const Descriptions call = joined(inputs_, ours.answer.outputs);
  std::vector<Limits> all;
  for (std::size_t i = 0; i < std::min(parts.size(), wanted.size()); ++i) {
    const Description part = parts[i].value_or(Description{});
    const StatedTolerance stated = tolerance::with_growth(checks_.tolerance, part, call);
    // A float64 result of float32 inputs is only as good as float32. An integer is exact.
    const Limits rounded =
        tolerance::limits(tolerance::epsilon(joined({part}, inputs_), lowered()), stated, part);
    Limits limits = is_inexact(part) ? rounded : tolerance::limits(0, stated, part);
    if (tolerance::is_quantised(part, inputs_) && !stated.relative &&
        (is_inexact(part) || (wanted[i] && !is_inexact(*wanted[i]))))
      limits = tolerance::limits_in_steps(part);
    if (expected.kept.values == extreme_values || expected.kept.values == saturating_values)
      limits.allowance.scaling = {.least_slice = limits.allowance.scaling.least_slice};
    if (!reference_errorss.empty()) {
      limits = tolerance::widened(limits, reference_errorss.at(i));
      if (states_tolerance() && limits.allowance.relative > 0)
        limits.allowance.relative =
            std::max(limits.allowance.relative, tolerance::least_on_other_values);
      limits.allowance.selected =
          std::max(rounded.allowance.relative, tolerance::epsilon("float64"));
    }
    all.push_back(limits);
  }
  return all;
}

std::vector<Deviation> Judge::measure(const Kept& actual, const Kept& expected,
                                      const std::vector<Limits>& limits) {
  return requests_
      ->ask(Compare{actual.name, expected.name, map_each(limits, &Limits::allowance),
                    tolerance::underflow()})
      .deviations;
}

/// `own` is the reference's answer in the inputs' dtype.
Agreement Judge::compare(const Kept& ours, Expected& expected,
                         const ReferenceErrorss& reference_errorss,
                         const std::optional<Kept>& own) {
  const std::vector<Description>& outputs = ours.answer.outputs;
  const std::vector<Description>& wanted = expected.kept.answer.outputs;
  if (outputs.size() != wanted.size()) {
    return {differs,
            fmt::format("the workload returns {}, and its reference {}",
                        counted(outputs.size(), "value"), wanted.size()),
            INFINITY};
  }
  const std::vector<Limits> usual = limits_for(ours, expected, {});
  const std::vector<Limits> limits =
      reference_errorss.empty() ? usual : limits_for(ours, expected, reference_errorss);
  const std::vector<Deviation>& deviations = expected.sizes = measure(ours, expected.kept, limits);
  double largest = 1;
  for (const Deviation& deviation : deviations)
    largest = std::max(largest, deviation.largest_ordinary);

  Agreement agreement;
  bool noise = false;
  for (std::size_t i = 0; i < limits.size(); ++i) {
    if (ours.values == saturating_values && !is_inexact(outputs.at(i))) continue;
    Agreement one = judge_part(i, ours, expected.kept, limits[i], deviations[i]);
    if (own && i < outputs.size())
      one = by_own_shape(i, outputs[i], own->answer.outputs.at(i), wanted[i]).value_or(one);
    if (one.result == differs && deviations[i].selected &&
        reference_errorss.at(i).own_selects_wrongly && !std::isnan(deviations[i].found[0]))
      one = {undecidable, "has indices that rounding changes in the reference too"};
    const double rounding = usual[i].allowance.relative * largest;
    if (one.result > agrees && !reference_errorss.empty() && deviations[i].largest_error > 0 &&
        rounding > 0 &&
        tolerance::is_rounding_noise(deviations[i], reference_errorss[i], rounding)) {
      noise = true;
    } else {
      one.is_of_output = i < outputs.size();
      agreement.add(part_name(i, outputs.size(), inputs_.size()), one);
    }
  }
  if (noise && agreement.result == nothing)
    return {undecidable, "the answer is zero but for rounding"};
  agreement.add("the workload", judge_parameters(ours.answer, expected.kept.answer));
  if (differentiates(*request_) && !ours.answer.gradients.empty() &&
      expected.kept.answer.gradients.empty())
    agreement.add("the check", {undecidable, "saw no gradient"});
  return agreement;
}

Agreement Judge::judge_part(std::size_t place, const Kept& ours, const Kept& expected,
                            const Limits& limits, const Deviation& deviation) const {
  const std::optional<Description> part = ours.parts().at(place);
  const std::optional<Description> wanted = expected.parts().at(place);
  if (!part || !wanted) return {};
  const auto parameter =
      static_cast<std::int64_t>(place) - std::ssize(ours.answer.outputs) - std::ssize(inputs_);
  if (contains(expected.answer.unpaired, parameter)) {
    if (std::isinf(deviation.largest_error)) return {differs, "is not finite"};
    return {undecidable, "has no partner: the reference has no parameter of the same values"};
  }
  Agreement agreement = ksweep::judge(*part, *wanted, limits, deviation);
  // An answer must not earn a wider tolerance by being rounded further than it was asked to be.
  const double given = tolerance::epsilon(inputs_, lowered());
  const bool coarse =
      tolerance::epsilon(part->dtype) > std::max(given, tolerance::epsilon(wanted->dtype));
  if (agreement.result == agrees && coarse && given > 0 && !checks_.tolerance.relative &&
      std::ranges::none_of(inputs_, [&](const Description& input) {
        return tolerance::epsilon(input.dtype) >= tolerance::epsilon(part->dtype);
      }))
    return {undecidable,
            "has a coarser dtype than its inputs; state a tolerance" +
                (part->dtype.ends_with("float16") ? ", or pass -a autocast=" + part->dtype : "")};
  return agreement;
}

/// Halved, since a worker counts up from it.
std::int64_t Judge::seed_for(const std::string& purpose) const {
  return derive_seed(request_->seed, purpose) / 2;
}

}  // namespace ksweep
