#include "harness/checking/findings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "harness/checking/tolerance.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using enum Findings::Result;
using protocol::Description;

std::vector<std::int64_t> position(std::int64_t index, std::vector<std::int64_t> sizes) {
  for (std::size_t i = sizes.size(); i-- > 0;) index /= std::exchange(sizes[i], index % sizes[i]);
  return sizes;
}

std::string element(const std::array<double, 2>& parts, const Description& tensor) {
  return tensor.dtype.starts_with("complex") ? fmt::format("{:g}{:+g}j", parts[0], parts[1])
                                             : fmt::format("{:g}", parts[0]);
}

std::string quotation(const Description& value) {
  return value.dtype.empty() ? first_line(value.text, 60) : "a tensor";
}

}  // namespace

void Findings::add(const std::string& what, const Findings& other) {
  relative_error = std::max(relative_error, other.relative_error);
  if (result == differs || other.result < result) return;
  result = other.result;
  if (result != agrees) detail = what + " " + other.detail;
}

Findings judge(const Description& actual, const Description& expected,
               const protocol::Allowance& allowance, const protocol::Deviation& deviation) {
  if (actual.dtype.empty() || expected.dtype.empty()) {
    if (deviation.worst == 0) return {agrees};
    return {differs, fmt::format("is {}, expected {}", quotation(actual), quotation(expected))};
  }
  if (actual.sizes != expected.sizes)
    return {differs, fmt::format("has shape {}, expected {}", actual.sizes, expected.sizes),
            INFINITY};
  if (contains(actual.sizes, 0)) return {agrees};

  const double error =
      deviation.largest_error == 0 ? 0 : deviation.largest_error / deviation.largest;
  if (deviation.worst > 1) {
    return {differs,
            fmt::format("is {} at {}, expected {} ({:.3g} times the tolerance)",
                        element(deviation.found, actual), position(deviation.index, actual.sizes),
                        element(deviation.expected, expected), deviation.worst),
            error};
  }
  if (!deviation.any_finite) return {undecidable, "has a reference with no finite element", error};
  const double typical_slack = 2 * allowance.slack_weight * deviation.median_slack;
  if (allowance.relative >= tolerance::widest ||
      typical_slack > tolerance::widest * std::max(deviation.typical, allowance.magnitude))
    return {undecidable, "has a tolerance so wide that a wrong answer could pass", error};
  return {agrees, "", error};
}

Findings judge(const protocol::OwnCheck& check, double epsilon) {
  if (check.assertion) return {differs, std::string{trim("its check failed: " + *check.assertion)}};
  if (check.passed)
    return *check.passed ? Findings{agrees} : Findings{differs, "its check returned False"};
  Findings findings;
  for (auto [what, actual, expected, stated, deviation] : check.expectations) {
    const double relative = tolerance::relative(epsilon, stated);
    if (deviation.worst > 0) deviation.worst /= relative;
    findings.add(what, judge(actual, expected, {relative, stated.magnitude}, deviation));
  }
  return findings;
}

}  // namespace ksweep
