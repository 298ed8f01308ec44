#include "harness/checking/tolerance.h"

#include <algorithm>
#include <cmath>

#include "harness/core/call.h"

namespace ksweep::tolerance {
namespace {

using protocol::Description;
using protocol::Deviation;

constexpr double single = 0x1p-23;
constexpr double half = 0x1p-10;
constexpr double bfloat = 0x1p-7;

bool is_float8(const std::string& dtype) { return dtype.starts_with("float8"); }

/// A constant, or a factor that a whole row shares, may be rounded twice. Few elements may also
/// have rounded the same way.
double bias_limit(const Description& part) {
  return bfloat * (1 + (0.5 / std::sqrt(std::max(1.0, element_count(part.sizes)))));
}

void add(ReferenceErrors& reference_errors, const Statistics& seen) {
  reference_errors.bias =
      std::max({reference_errors.bias, std::abs(seen.bias[0]), std::abs(seen.bias[1])});
  reference_errors.unequal = std::max(reference_errors.unequal, seen.unequal);
}

}  // namespace

protocol::Underflow underflow() {
  return {{"float16", 0x1p-23}, {"bfloat16", 0x1p-126}, {"float32", 0x1p-126}};
}

Statistics statistics(const Deviation& deviation) {
  const auto& [elements, count, unequal, sizes, rr, rx, xx, rs, ss] = deviation.moments;
  Statistics found{.mean = sizes / std::max(count, 1.0),
                   .unequal = unequal / std::max(elements, 1.0)};
  for (const auto& [fit, product, norm] : {std::tuple{0, rx, xx}, {1, rs, ss}}) {
    if (norm <= 0) continue;
    found.bias.at(fit) = product / norm;
    found.bias_noise.at(fit) =
        std::sqrt(std::max(0.0, rr - (product * product / norm)) / count / norm);
  }
  return found;
}

double epsilon(const std::string& dtype) {
  static const std::map<std::string, double> epsilons{
      {"float64", 0x1p-52}, {"complex128", 0x1p-52}, {"float32", single}, {"complex64", single},
      {"float16", half},    {"complex32", half},     {"tf32", half},      {"bfloat16", bfloat}};
  if (epsilons.contains(dtype)) return epsilons.at(dtype);
  if (!dtype.starts_with("float")) return 0;
  return dtype.starts_with("float8_e4m3") ? 0x1p-3 : 0x1p-2;
}

double epsilon(const Descriptions& tensors, const std::string& lowered) {
  double largest = 0;
  // float8 only stores. Tensor cores sum its products with a few more bits than float16 has.
  for (const Description& tensor : tensors)
    largest = std::max(largest, is_float8(tensor.dtype) ? half : epsilon(tensor.dtype));
  return largest >= single ? std::max(largest, epsilon(lowered)) : largest;
}

bool is_quantised(const Description& part, const Descriptions& inputs) {
  return is_float8(part.dtype) ||
         ((part.dtype == "int8" || part.dtype == "uint8") && epsilon(inputs) > 0);
}

Limits limits(double epsilon, const protocol::StatedTolerance& stated, const Description& part) {
  // Narrow types are stored with their own error, but summed in float32.
  const double summing = (16 + (8 * std::max(stated.growth, 1.0))) * std::min(epsilon, single);
  const double storing = epsilon > single ? 4 * epsilon : 0;
  const double relative = stated.relative.value_or(summing + storing);
  // A slice may be small by cancellation, so it is held only to the root of the tolerance.
  const protocol::Scaling scaling{
      .least_sentinel = 64,
      .sentinel_gap = 16,
      .headroom = relative > 0 ? std::max(1.0, 1 / std::sqrt(relative)) : 0,
      .least_slice = 8,
      .least_share = 1e-12};
  const double bias = stated.relative || epsilon == 0 ? 0 : bias_limit(part) + summing;
  // Otherwise no bias can hide inside what each element is allowed.
  const bool statistics = bias > 0 && 2 * relative > bfloat;
  return {{.relative = relative,
           .magnitude = stated.magnitude,
           .scaling = scaling,
           .statistics = statistics},
          bias};
}

Limits limits_in_steps(const Description& part) {
  const double share = epsilon(part.dtype);
  const double least_step = part.dtype.starts_with("float8_e4m3") ? 0x1p-9 : 0x1p-16;
  return {
      {.relative = 0, .step = share > 0 ? least_step : 1, .step_share = share, .statistics = true},
      bias_limit(part),
      0};
}

void ReferenceErrors::add_own(const Deviation& deviation) {
  own_mean = statistics(deviation).mean;
  own_error = deviation.largest_error;
  own_selects_wrongly = deviation.selected && deviation.worst > 1;
  add(*this, statistics(deviation));
}

void ReferenceErrors::add_nudged(const Deviation& deviation) {
  movement = std::max(movement, deviation.largest_error);
  add(*this, statistics(deviation));
}

Limits widened(Limits limits, const ReferenceErrors& reference_errors) {
  protocol::Allowance& allowance = limits.allowance;
  allowance.sensitivity_weight = sensitivity_weight;
  allowance.statistics = true;
  // About six standard deviations of errors like the reference's own.
  if (allowance.relative > 0)
    allowance.relative = std::max(allowance.relative, 8 * reference_errors.own_mean);
  if (limits.bias > 0) limits.bias = std::max(limits.bias, 3 * reference_errors.bias);
  limits.unequal = std::max({limits.unequal, 2 * reference_errors.unequal, 1e-3});
  return limits;
}

bool is_biased(double bias, double noise, const Limits& limits) {
  return limits.bias > 0 && std::abs(bias) > limits.bias + (4 * noise);
}

bool overflows(const Description& part, const Deviation& deviation) {
  const double largest = part.dtype == "float16" ? 65504 : 3.39e38;
  return epsilon(part.dtype) >= single && deviation.largest_ordinary > 0.98 * largest;
}

bool is_negligible(const Deviation& deviation) {
  return std::isfinite(deviation.largest_error) &&
         deviation.largest <= std::max(1e-4 * deviation.largest_error, 1e-12);
}

// A nudge changes such values altogether.
bool is_rounding_noise(const Deviation& deviation, const ReferenceErrors& reference_errors,
                       double noise) {
  return is_negligible(deviation) && reference_errors.movement >= 0.1 * deviation.largest &&
         deviation.largest_error <= std::max(noise, 16 * reference_errors.own_error);
}

// The longest sum of a reduction is the ratio of input to output, and that of a product or a
// convolution about the root of its largest operand.
protocol::StatedTolerance with_growth(protocol::StatedTolerance stated,
                                      const protocol::Description& answer,
                                      const Descriptions& call) {
  if (stated.growth > 0) return stated;
  double largest = 1;
  for (const protocol::Description& tensor : call)
    largest = std::max(largest, element_count(tensor.sizes));
  stated.growth =
      std::sqrt(std::max(largest / std::max(1.0, element_count(answer.sizes)), std::sqrt(largest)));
  return stated;
}

}  // namespace ksweep::tolerance
