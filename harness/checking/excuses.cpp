#include "harness/checking/excuses.h"

#include <fmt/format.h>

#include <cmath>

#include "harness/core/call.h"
#include "harness/core/ranges.h"

namespace ksweep::excuses {
namespace {

using namespace protocol;
using enum Agreement::Result;

/// A fair coin falls the same way nineteen times in twenty once in 25,000 tries.
constexpr double least_one_sided = 20;
constexpr double one_sided_share = 0.95;
/// What a sum of 2^26 terms in float32 may lose, as a share of itself, if they are added one by
/// one.
constexpr double long_sum_error = 1e-3;
/// As a multiple of an element's tolerance.
constexpr double beyond_doubt = 4;

Parts differing(const Parts& parts) {
  return filter(parts, [](const Part& part) { return part.agreement.result == differs; });
}

bool is_useless(const Deviation& deviation) {
  // No error is measured between tensors of two shapes.
  return std::isinf(deviation.largest_error) || deviation.largest_error == 0 ||
         tolerance::statistics(deviation).mean > tolerance::useless;
}

bool is_tipped(const Part& part) {
  const Deviation& deviation = part.deviation;
  const double unequal = tolerance::statistics(deviation).unequal;
  const bool is_impossible_index = deviation.found[0] < -1 && deviation.expected[0] >= 0;
  return tolerance::epsilon(part.ours.dtype) == 0 && part.ours.dtype != "int8" &&
         !deviation.selected && !is_impossible_index && unequal > 0 &&
         unequal <= std::min(2 * part.errors.unequal, tolerance::widest);
}

/// The way in which nearly all the unequal elements differ, if there is one.
std::string direction_of(const Moments& moments) {
  if (moments.unequal < least_one_sided) return "";
  for (const auto& [count, way, opposite] :
       {std::tuple{moments.higher, "higher", "lower"},
        {moments.larger, "farther from zero", "nearer to zero"}}) {
    if (count >= one_sided_share * moments.unequal) return way;
    if (count <= (1 - one_sided_share) * moments.unequal) return opposite;
  }
  return "";
}

}  // namespace

std::optional<Agreement> by_own_shape(const Part& part, const Description& own) {
  if (own.sizes == part.expected.sizes) return std::nullopt;
  const bool is_auxiliary =
      part.ours.name != "output 0" && tolerance::epsilon(part.ours.dtype) == 0;
  if (is_auxiliary && own.sizes == part.ours.sizes) return Agreement{};
  if (part.ours.sizes.size() != part.expected.sizes.size()) return std::nullopt;
  return Agreement{undecidable, "has a shape that rounding changes in the reference too"};
}

bool has_unstable_indices(const Part& part) {
  return part.deviation.selected && !std::isnan(part.deviation.found[0]) &&
         part.errors.own.selected && part.errors.own.worst > 1;
}

bool is_noise(const Part& part, double largest) {
  return part.deviation.largest_error > 0 && part.rounding > 0 &&
         tolerance::is_rounding_noise(part.deviation, part.errors,
                                      part.rounding * std::max(largest, 1.0));
}

bool is_vanishing_gradient(const Part& part, double largest) {
  const Deviation& deviation = part.deviation;
  return part.ours.is_gradient() &&
         deviation.median_sensitivity >= tolerance::useless * deviation.typical &&
         std::max(deviation.typical, deviation.largest_error / 16) <= part.rounding * largest / 4;
}

bool are_only_tipped(const Parts& parts) {
  const Parts failed = differing(parts);
  return !failed.empty() && std::ranges::all_of(failed, is_tipped);
}

bool is_merely_inexact(const Parts& parts) {
  return std::ranges::none_of(differing(parts), is_useless, &Part::deviation);
}

bool could_be_precision(const Parts& parts) {
  // A few numbers may come close by chance.
  const auto is_many = [](const Part& part) { return element_count(part.ours.sizes) >= 16; };
  const auto is_near = [](const Part& part) {
    return !is_useless(part.deviation) || tolerance::is_negligible(part.deviation);
  };
  return std::ranges::any_of(parts, is_many) && std::ranges::all_of(differing(parts), is_near);
}

bool could_be_rounding(const Agreement& agreement, double epsilon) {
  return epsilon >= tolerance::epsilon("float32") &&
         agreement.relative_error < std::max(4 * epsilon, long_sum_error);
}

bool could_be_reference(const Parts& parts) {
  const auto is_slight = [](const Part& part) {
    const Deviation& deviation = part.deviation;
    const auto& [found, expected] = std::tie(deviation.found, deviation.expected);
    const double error = std::hypot(found[0] - expected[0], found[1] - expected[1]);
    const double size = std::hypot(expected[0], expected[1]) + deviation.typical;
    return tolerance::epsilon(part.ours.dtype) > 0 && part.ours.sizes == part.expected.sizes &&
           (deviation.worst <= beyond_doubt || error <= tolerance::useless * size);
  };
  const Parts failed = differing(parts);
  return !failed.empty() && std::ranges::all_of(failed, is_slight);
}

bool differ_only_in_indices(const Parts& parts, const Descriptions& inputs) {
  const Parts failed = differing(parts);
  const auto is_index = [](const Part& part) {
    return (part.ours.dtype == "int32" || part.ours.dtype == "int64") &&
           part.ours.sizes == part.expected.sizes;
  };
  return tolerance::epsilon(inputs) > 0 && !failed.empty() && std::ranges::all_of(failed, is_index);
}

bool is_past_excusing(const Part& part) {
  const Deviation& deviation = part.deviation;
  return deviation.worst > 1 && tolerance::statistics(deviation).mean > tolerance::useless &&
         !deviation.selected &&
         deviation.median_sensitivity < tolerance::useless * deviation.typical / 4;
}

std::string one_sided_rounding(const Part& part) {
  const bool has_steps =
      tolerance::epsilon(part.ours.dtype) == 0 || part.tolerance.element.step > 0;
  const Moments& moments = part.deviation.moments;
  const std::string direction = direction_of(moments);
  // Widening alone may move the reference's elements one way, and then its own show that too.
  if (!has_steps || part.deviation.selected || direction.empty() ||
      2 * part.errors.own.moments.unequal > moments.unequal)
    return "";
  return fmt::format(
      "{} elements of {} differ from the reference's, and they are {}, which suggests another rule "
      "for rounding",
      moments.unequal, part.ours.name, direction);
}

}  // namespace ksweep::excuses
