#include "harness/worker/comparison.h"

#include <ATen/ops/isfinite.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/worker/tensors.h"

namespace ksweep {
namespace {

using enum Comparison::Result;

constexpr double infinity = std::numeric_limits<double>::infinity();
/// Large tensors are compared in pieces, so that the check needs little memory of its own.
constexpr std::int64_t piece = std::int64_t{1} << 20;

at::ScalarType widest(const at::Tensor& tensor) {
  return tensor.is_complex() ? at::kComplexDouble : at::kDouble;
}

at::Tensor finite_magnitudes(const at::Tensor& tensor) {
  return tensor.to(widest(tensor)).abs().nan_to_num_(0, 0, 0);
}

std::string position(std::int64_t flat, at::IntArrayRef sizes) {
  std::vector<std::int64_t> index(sizes.size());
  for (std::size_t i = sizes.size(); i-- > 0; flat /= sizes[i]) index[i] = flat % sizes[i];
  return c10::str(at::IntArrayRef{index});
}

std::string element(const at::Tensor& flat, std::int64_t index) {
  const at::Scalar value = flat[index].item();
  return value.isComplex() ? c10::str(value.toComplexDouble()) : c10::str(value.toDouble());
}

struct Extent {
  double largest = 0;
  double typical = 0;  ///< The root mean square.
  bool any_finite = false;
};

Extent extent_of(const at::Tensor& flat) {
  Extent extent;
  for (const at::Tensor& part : flat.split(piece)) {
    const at::Tensor sizes = finite_magnitudes(part);
    extent.largest = std::max(extent.largest, sizes.max().item<double>());
    extent.typical = std::hypot(extent.typical, at::linalg_vector_norm(sizes).item<double>());
    extent.any_finite =
        extent.any_finite || extent.largest > 0 || at::isfinite(part).any().item<bool>();
  }
  extent.typical /= std::sqrt(static_cast<double>(flat.numel()));
  return extent;
}

}  // namespace

at::Tensor distances(const at::Tensor& actual, const at::Tensor& expected) {
  at::Tensor distance = actual.to(widest(actual)).sub(expected.to(widest(expected))).abs();
  const at::Tensor same = actual.eq(expected);
  if (actual.is_floating_point() && expected.is_floating_point() &&
      actual.scalar_type() != at::kDouble) {
    // A right answer overflows and underflows where its dtype must.
    same.logical_or_(actual.isinf().logical_and_(actual.eq(expected.to(actual.scalar_type()))));
    same.logical_or_(distance.le(actual.scalar_type() == at::kHalf ? 0x1p-23 : 0x1p-126));
  }
  // Integers past 2^53 can differ although their float64 values do not.
  return distance.nan_to_num_(infinity, infinity)
      .clamp_min_(std::numeric_limits<double>::min())
      .masked_fill_(same.logical_or(actual.isnan().logical_and(expected.isnan())), 0);
}

void Findings::add(std::string_view what, const Comparison& comparison) {
  compared = true;
  relative_error = std::max(relative_error, comparison.relative_error);
  if (result == differs || comparison.result == agrees) return;
  result = comparison.result;
  detail = c10::str(what, " ", comparison.detail);
}

at::ScalarType coarsest(const Tensors& tensors, bool tf32) {
  at::ScalarType found = at::kLong;
  for (const at::Tensor& tensor : tensors) {
    const bool rounded = tf32 && c10::toRealValueType(tensor.scalar_type()) == at::kFloat;
    const at::ScalarType type = rounded ? at::kHalf : tensor.scalar_type();
    if (relative_tolerance(type, {}) > relative_tolerance(found, {})) found = type;
  }
  return found;
}

double relative_tolerance(at::ScalarType precision, const Tolerance& tolerance) {
  if (tolerance.relative > 0) return tolerance.relative;
  // Narrow types are stored with their own error, but summed in float32.
  const auto accumulated = [&](double epsilon) {
    return (16 + (8 * std::max(tolerance.growth, 1.0))) * epsilon;
  };
  switch (c10::toRealValueType(precision)) {
    case at::kDouble:
      return accumulated(0x1p-52);
    case at::kFloat:
      return accumulated(0x1p-23);
    case at::kHalf:
      return accumulated(0x1p-23) + (4 * 0x1p-10);
    case at::kBFloat16:
      return accumulated(0x1p-23) + (4 * 0x1p-7);
    default:
      return 0;
  }
}

Comparison compare(const at::Tensor& actual, const at::Tensor& expected, at::ScalarType precision,
                   const Tolerance& tolerance, const at::Tensor& slack) {
  if (actual.sizes() != expected.sizes()) {
    return {.result = differs,
            .detail = c10::str("has shape ", actual.sizes(), ", expected ", expected.sizes()),
            .worst = infinity,
            .relative_error = infinity};
  }
  if (actual.numel() == 0) return {};
  const at::Tensor got = dense(actual.detach()).reshape(-1);
  const at::Tensor want = dense(expected.detach()).to(got.device()).reshape(-1);
  const Extent extent = extent_of(want);
  const double share = relative_tolerance(precision, tolerance);
  const double floor = std::max(extent.typical, tolerance.magnitude);

  const at::Tensor give = slack.defined() ? slack.to(got.device()).reshape(-1) : slack;
  const double usual_give = give.defined() ? give.median().item<double>() : 0;

  Comparison comparison;
  std::int64_t worst_at = 0;
  double largest_error = 0;
  for (std::int64_t start = 0; start < got.numel(); start += piece) {
    const at::Tensor wanted = want.slice(0, start, start + piece);
    at::Tensor error = distances(got.slice(0, start, start + piece), wanted);
    largest_error = std::max(largest_error, error.max().item<double>());
    const at::Tensor allowed = finite_magnitudes(wanted).add_(floor).mul_(share);
    if (give.defined()) allowed.add_(give.slice(0, start, start + piece).add(usual_give), 2);
    error.div_(allowed).nan_to_num_(0, infinity);
    if (const auto worst = error.max().item<double>(); worst > comparison.worst) {
      comparison.worst = worst;
      if (worst > 1) worst_at = start + error.argmax().item<std::int64_t>();
    }
  }
  comparison.relative_error = largest_error == 0 ? 0 : largest_error / extent.largest;
  if (comparison.worst > 1) {
    comparison.result = differs;
    comparison.detail =
        c10::str("is ", element(got, worst_at), " at ", position(worst_at, actual.sizes()),
                 ", expected ", element(want, worst_at), " (", static_cast<float>(comparison.worst),
                 " times the tolerance)");
  } else if (!extent.any_finite) {
    comparison.result = undecidable;
    comparison.detail = "has a reference with no finite element";
  } else if (share >= 0.25 || 4 * usual_give > 0.25 * floor) {
    comparison.result = undecidable;
    comparison.detail = "has a tolerance so wide that a wrong answer could pass";
  }
  return comparison;
}

}  // namespace ksweep
