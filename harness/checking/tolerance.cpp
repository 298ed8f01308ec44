#include "harness/checking/tolerance.h"

#include <algorithm>
#include <cmath>

#include "harness/core/call.h"
#include "harness/core/ranges.h"

namespace ksweep::tolerance {
namespace {

using protocol::Description;
using protocol::Deviation;

constexpr double single = 0x1p-23;
constexpr double half = 0x1p-10;
constexpr double bfloat = 0x1p-7;

/// Below this, a steady gain that rounding the inputs could explain passes as checked.
constexpr double least_doubtful_gain = 0.03;
/// Longer sums than this number's square are added in blocks, or in a tree.
constexpr double most_inferred_growth = 128;

bool is_one_byte(const std::string& dtype) {
  return dtype.starts_with("float8") || dtype.starts_with("float4");
}

/// Narrow types are stored with their own error, but summed in float32.
double summing_error(double epsilon, double growth) {
  return (16 + (8 * std::max(growth, 1.0))) * std::min(epsilon, single);
}

/// How far the mean of few errors may stray above that of many.
double scatter(const Description& part) {
  return 1 + (3 / std::sqrt(std::max(1.0, element_count(part.sizes))));
}

/// A constant, or a factor that a whole row shares, may be rounded twice. Few elements may also
/// have rounded the same way.
double bias_limit(const Description& part) {
  return bfloat * (1 + (0.5 / std::sqrt(std::max(1.0, element_count(part.sizes)))));
}

void add(ReferenceErrors& errors, const Statistics& seen) {
  errors.bias = std::max({errors.bias, std::abs(seen.bias[0]), std::abs(seen.bias[1])});
  errors.unequal = std::max(errors.unequal, seen.unequal);
}

}  // namespace

protocol::Underflow underflow() {
  return {{"float16", 0x1p-23}, {"bfloat16", 0x1p-126}, {"float32", 0x1p-126}};
}

Statistics statistics(const Deviation& deviation) {
  const protocol::Moments& sums = deviation.moments;
  Statistics found{.mean = sums.r_size / std::max(sums.counted, 1.0),
                   .unequal = sums.unequal / std::max(sums.elements, 1.0),
                   .gain = sums.median_gain,
                   // That of the median of normal errors.
                   .gain_noise = 0.93 * sums.gain_spread / std::sqrt(std::max(sums.gains, 1.0))};
  for (const auto& [fit, product, norm] :
       {std::tuple{0, sums.rx, sums.xx}, {1, sums.rs, sums.ss}}) {
    if (norm <= 0) continue;
    found.bias.at(fit) = product / norm;
    found.bias_noise.at(fit) =
        std::sqrt(std::max(0.0, sums.rr - (product * product / norm)) / sums.counted / norm);
  }
  return found;
}

double epsilon(const std::string& dtype) {
  static const std::map<std::string, double> epsilons{
      {"float64", 0x1p-52}, {"complex128", 0x1p-52}, {"float32", single}, {"complex64", single},
      {"float16", half},    {"complex32", half},     {"tf32", half},      {"bfloat16", bfloat}};
  if (epsilons.contains(dtype)) return epsilons.at(dtype);
  if (!dtype.starts_with("float")) return 0;
  if (dtype.starts_with("float8_e8m0")) return 1;
  if (dtype.starts_with("float4")) return 0x1p-1;
  return dtype.starts_with("float8_e4m3") ? 0x1p-3 : 0x1p-2;
}

double epsilon(const Descriptions& tensors, const std::string& lowered) {
  double largest = 0;
  // float8 only stores. Tensor cores sum its products with a few more bits than float16 has.
  for (const Description& tensor : tensors)
    largest = std::max(largest, is_one_byte(tensor.dtype) ? half : epsilon(tensor.dtype));
  return largest >= single ? std::max(largest, epsilon(lowered)) : largest;
}

double epsilon_of(const Description& part, const Descriptions& inputs, const std::string& lowered) {
  // Backward works on what forward saved, which is often in the narrowest dtype of the call.
  if (part.is_gradient() || epsilon(part.dtype) == 0)
    return epsilon(joined({part}, inputs), lowered);
  // The reference gets the very same inputs, so their dtype excuses nothing here. But float64 that
  // comes from anything narrower is only as good as float32.
  Descriptions steps{
      part, {.dtype = part.fits}, {.dtype = epsilon(inputs) >= single ? "float32" : ""}};
  append(steps, filter(inputs, [](const Description& input) { return is_one_byte(input.dtype); }));
  return epsilon(steps, lowered);
}

bool is_quantised(const Description& part, const Descriptions& inputs) {
  return is_one_byte(part.dtype) ||
         ((part.dtype == "int8" || part.dtype == "uint8") && epsilon(inputs) > 0);
}

Tolerance for_rounding(double epsilon, const protocol::StatedTolerance& stated,
                       const Description& part) {
  const double summing = summing_error(epsilon, stated.growth);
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
  // Otherwise neither a bias nor a large mean can hide inside what each element is allowed.
  const bool statistics = bias > 0 && storing > 0;
  return {.element = {.part = part.name,
                      .relative = relative,
                      .magnitude = stated.magnitude,
                      .scaling = scaling,
                      .statistics = statistics},
          .bias = bias,
          .gain = bias};
}

Tolerance in_steps(const Description& part) {
  const double share = epsilon(part.dtype);
  double least_step = 0x1p-16;
  for (const auto& [prefix, step] :
       {std::pair{"float8_e4m3", 0x1p-9}, {"float8_e8m0", 0x1p-127}, {"float4", 0.5}})
    least_step = part.dtype.starts_with(prefix) ? step : least_step;
  return {.element = {.part = part.name,
                      .relative = 0,
                      .step = share > 0 ? least_step : 1,
                      .step_share = share,
                      .statistics = true},
          .bias = bias_limit(part),
          .unequal = 0};
}

Tolerance for_part(double epsilon, const protocol::StatedTolerance& stated, const Description& part,
                   const Description& expected, const Descriptions& inputs) {
  const bool is_inexact = tolerance::epsilon(part.dtype) > 0;
  if (is_quantised(part, inputs) && !stated.relative &&
      (is_inexact || tolerance::epsilon(expected.dtype) == 0))
    return in_steps(part);
  return for_rounding(is_inexact ? epsilon : 0, stated, part);
}

Tolerance for_two_sides(Tolerance tolerance) {
  tolerance.element.relative *= 2;
  tolerance.mean *= 2;
  return tolerance;
}

// Rounding once gives a mean of about a tenth of epsilon, and errors add as a random walk.
double mean_limit(const Description& part) {
  return part.dtype.ends_with("float16") ? epsilon(part.dtype) / 2 * scatter(part) : 0;
}

// An honest kernel may round an intermediate to the dtype of an input that it comes from, or to
// that of its finest output. Either is much like rounding the input itself.
std::vector<double> nudges(const Descriptions& inputs, const Descriptions& outputs,
                           const std::string& lowered) {
  const Descriptions call = joined(outputs, inputs);
  const double summing =
      summing_error(epsilon(call, lowered), with_growth({}, call.at(0), call).growth);
  Description finest;
  for (const Description& output : outputs) {
    if (const double own = epsilon({output});
        own > 0 && (finest.dtype.empty() || own < epsilon({finest})))
      finest = output;
  }
  return map_each(inputs, [&](const Description& input) {
    const double storing = epsilon({input, finest}, lowered);
    return (0.2 * summing) + (storing > single ? storing / 2 : 0);
  });
}

void ReferenceErrors::add_own(const Deviation& deviation) {
  own = deviation;
  add(*this, statistics(deviation));
}

void ReferenceErrors::add_nudged(const Deviation& deviation) {
  const Statistics seen = statistics(deviation);
  movement = std::max(movement, deviation.largest_error);
  nudged_mean = std::max(nudged_mean, seen.mean);
  // The spread of a few gains says little about the noise of their median.
  const double noise = deviation.moments.gains >= 16 ? seen.gain_noise : 0;
  nudged_gain = std::max(nudged_gain, std::abs(seen.gain) - (2 * noise));
  add(*this, seen);
}

Tolerance widened(Tolerance tolerance, const ReferenceErrors& errors, const Description& part) {
  const Statistics own = statistics(errors.own);
  protocol::ElementTolerance& element = tolerance.element;
  element.sensitivity_weight = sensitivity_weight;
  element.statistics = true;
  // About six standard deviations of errors like the reference's own.
  if (element.relative > 0) element.relative = std::max(element.relative, 8 * own.mean);
  if (tolerance.bias > 0) tolerance.bias = std::max(tolerance.bias, 3 * errors.bias);
  if (tolerance.gain > 0) {
    tolerance.certain_gain = std::max(least_doubtful_gain, 3 * std::abs(own.gain));
    tolerance.gain = std::max({tolerance.gain, 3 * std::abs(own.gain), 3 * errors.nudged_gain});
  }
  if (tolerance.mean > 0) {
    tolerance.mean =
        std::max(tolerance.mean, std::max(4 * own.mean, 1.5 * errors.nudged_mean) * scatter(part));
  }
  if (tolerance.lost_update > 0)
    tolerance.lost_update = std::max(tolerance.lost_update, 1.5 * errors.own.lost_update);
  tolerance.unequal = std::max({tolerance.unequal, 2 * errors.unequal, 1e-3});
  return tolerance;
}

Tolerance for_cancellation(Tolerance tolerance, double epsilon, double typical, double largest) {
  protocol::ElementTolerance& element = tolerance.element;
  if (element.relative == 0) return tolerance;
  tolerance.mean *= 4;
  element.scaling.floor = std::min(1.0, 8 * epsilon / element.relative);
  // Like a slice, it is held only to the root of the tolerance.
  if (largest > 4 * typical)
    element.magnitude =
        std::max(element.magnitude, std::min(largest / 4, typical / std::sqrt(element.relative)));
  return tolerance;
}

bool is_biased(double bias, double noise, const Tolerance& tolerance) {
  return tolerance.bias > 0 && std::abs(bias) > tolerance.bias + (4 * noise);
}

// The median alone would accuse a kernel that flushes a tail of tiny elements to zero.
bool has_gain(const Statistics& errors, double limit) {
  return limit > 0 && std::abs(errors.gain) > limit + (4 * errors.gain_noise) &&
         std::copysign(1.0, errors.gain) * errors.bias[0] > limit;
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
bool is_rounding_noise(const Deviation& deviation, const ReferenceErrors& errors, double noise) {
  return is_negligible(deviation) && errors.movement >= 0.1 * deviation.largest &&
         deviation.largest_error <= std::max(noise, 16 * errors.own.largest_error);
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
  const double terms =
      std::max(largest / std::max(1.0, element_count(answer.sizes)), std::sqrt(largest));
  stated.growth = std::min(std::sqrt(terms), most_inferred_growth);
  return stated;
}

}  // namespace ksweep::tolerance
