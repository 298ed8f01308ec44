#include "harness/checking/agreement.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using enum Agreement::Result;
using protocol::Description;

std::vector<std::int64_t> position(std::int64_t index, std::vector<std::int64_t> sizes) {
  for (std::size_t i = sizes.size(); i-- > 0;) index /= std::exchange(sizes[i], index % sizes[i]);
  return sizes;
}

std::string element_text(const std::array<double, 2>& parts, const Description& tensor) {
  return tensor.dtype.starts_with("complex") ? fmt::format("{:g}{:+g}j", parts[0], parts[1])
                                             : fmt::format("{:g}", parts[0]);
}

std::string quotation(const Description& value) {
  return value.dtype.empty() ? first_line(value.text, 60) : "a tensor";
}

std::string worst_element(const Description& actual, const Description& expected,
                          const protocol::Deviation& deviation) {
  const auto where = position(deviation.index, actual.sizes);
  if (deviation.selected && std::isnan(deviation.found[0]))
    return fmt::format("repeats an index, or has an impossible one, at {}", where);
  return fmt::format(
      "{} {} at {}, expected {}{}", deviation.selected ? "selects" : "is",
      element_text(deviation.found, actual), where, element_text(deviation.expected, expected),
      std::isinf(deviation.worst) ? ""
                                  : fmt::format(" ({:.3g} times the tolerance)", deviation.worst));
}

std::string gain_text(double gain) {
  return fmt::format("is steadily {:.2g}% too {}", 100 * std::abs(gain),
                     gain > 0 ? "large" : "small");
}

/// What is wrong with errors that are each allowed; empty if nothing is.
std::string flaw_of(const tolerance::Statistics& errors, const tolerance::Tolerance& tolerance) {
  if (errors.unequal > tolerance.unequal)
    return fmt::format("is off by one representable value in {:.3g}% of its elements",
                       100 * errors.unequal);
  const auto& [gain, offset] = errors.bias;
  if (tolerance::is_biased(gain, errors.bias_noise[0], tolerance)) return gain_text(gain);
  if (tolerance::has_gain(errors, tolerance.gain)) return gain_text(errors.gain);
  if (tolerance::is_biased(offset, errors.bias_noise[1], tolerance))
    return fmt::format("is steadily too {}, by {:.2g}% of a typical element",
                       offset > 0 ? "high" : "low", 100 * std::abs(offset));
  if (tolerance.mean > 0 && errors.mean > tolerance.mean)
    return fmt::format("has a mean error of {:.2g} times what rounding explains",
                       errors.mean / tolerance.mean);
  return "";
}

}  // namespace

void Agreement::add(const std::string& what, const Agreement& other) {
  relative_error = std::max(relative_error, other.relative_error);
  if (result == differs || other.result < result) return;
  result = other.result;
  if (result != agrees) detail = what + " " + other.detail;
}

Agreement judge(const Description& actual, const Description& expected,
                const tolerance::Tolerance& tolerance, const protocol::Deviation& deviation) {
  if (deviation.left_out) return {};
  if (actual.dtype.empty() || expected.dtype.empty()) {
    if (deviation.worst == 0) return {agrees};
    return {differs, fmt::format("is {}, expected {}", quotation(actual), quotation(expected))};
  }
  if (actual.sizes != expected.sizes)
    return {differs, fmt::format("has shape {}, expected {}", actual.sizes, expected.sizes),
            INFINITY};
  if (contains(actual.sizes, 0)) return {agrees};

  const double error =
      deviation.largest_error == 0 ? 0 : deviation.largest_error / deviation.largest_ordinary;
  const bool lacks_numbers = std::isinf(deviation.largest_error);
  if (lacks_numbers && tolerance::overflows(actual, deviation))
    return {undecidable, "overflows " + actual.dtype, error};
  if (deviation.worst > 1) return {differs, worst_element(actual, expected, deviation), error};
  if (tolerance.lost_update > 0 && deviation.lost_update > tolerance.lost_update)
    return {differs,
            fmt::format("has {:.0f}% of the update that the reference makes",
                        100 * (1 - deviation.lost_update)),
            error};
  const tolerance::Statistics errors = tolerance::statistics(deviation);
  if (const std::string flaw = flaw_of(errors, tolerance); !flaw.empty())
    return {differs, flaw, error};
  if (tolerance::has_gain(errors, tolerance.certain_gain))
    return {undecidable, gain_text(errors.gain) + ", which rounding its inputs could explain",
            error};
  if (lacks_numbers)
    return {undecidable, "is not finite, nor is the reference in " + actual.dtype, error};
  const protocol::ElementTolerance& element = tolerance.element;
  if (!deviation.any_finite) return {undecidable, "has a reference with no finite element", error};
  const double typical_sensitivity = 2 * element.sensitivity_weight * deviation.median_sensitivity;
  if (element.relative >= tolerance::widest ||
      typical_sensitivity > tolerance::widest * std::max(deviation.typical, element.magnitude))
    return {undecidable, "has a tolerance so wide that a wrong answer could pass", error};
  return {agrees, "", error};
}

Agreement judge(const protocol::OwnCheck& check, double epsilon) {
  if (check.passed == true) return {agrees};
  if (check.passed)
    return {differs, check.message.empty() ? "its check returned False"
                                           : "its check failed: " + check.message};
  Agreement agreement;
  for (auto [what, actual, expected, stated, deviation] : check.expectations) {
    const tolerance::Tolerance tolerance = tolerance::for_rounding(epsilon, stated, actual);
    if (deviation.worst > 0) deviation.worst /= tolerance.element.relative;
    agreement.add(what, judge(actual, expected, tolerance, deviation));
  }
  return agreement;
}

}  // namespace ksweep
