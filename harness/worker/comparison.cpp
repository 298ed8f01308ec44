#include "harness/worker/comparison.h"

#include <ATen/ops/isfinite.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <cmath>
#include <limits>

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

/// Zero where the two are equal, and infinite where only one is a number.
at::Tensor errors(const at::Tensor& actual, const at::Tensor& expected) {
  // Rounding the reference lets a right answer overflow or underflow where its dtype must.
  const bool rounds = actual.is_floating_point() && expected.is_floating_point();
  const at::Tensor same = actual.eq(rounds ? expected.to(actual.scalar_type()) : expected);
  at::Tensor distance = actual.to(widest(actual)).sub(expected.to(widest(expected))).abs();
  // Integers past 2^53 can differ although their float64 values do not.
  return distance.nan_to_num_(infinity, infinity)
      .clamp_min_(std::numeric_limits<double>::min())
      .masked_fill_(same.logical_or(actual.isnan().logical_and(expected.isnan())), 0);
}

}  // namespace

at::Tensor widened_copy(const at::Tensor& tensor) {
  const bool exact = !tensor.is_floating_point() && !tensor.is_complex();
  return tensor.detach().to(exact ? tensor.scalar_type() : widest(tensor), false, /*copy=*/true);
}

double relative_tolerance(at::ScalarType precision, double growth) {
  // Narrow types are stored with their own error, but summed in float32.
  const auto accumulated = [growth](double epsilon) { return (16 + (8 * growth)) * epsilon; };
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
                   const Tolerance& tolerance) {
  if (actual.sizes() != expected.sizes()) {
    return {.result = differs,
            .detail = c10::str("has shape ", actual.sizes(), ", expected ", expected.sizes()),
            .worst = infinity,
            .relative_error = infinity};
  }
  if (actual.numel() == 0) return {};
  const at::Tensor got = actual.detach().reshape(-1);
  const at::Tensor want = expected.detach().to(got.device()).reshape(-1);
  const Extent extent = extent_of(want);
  const double share = relative_tolerance(precision, tolerance.growth);
  const double floor = std::max(extent.typical, tolerance.magnitude);

  Comparison comparison;
  std::int64_t worst_at = 0;
  double largest_error = 0;
  for (std::int64_t start = 0; start < got.numel(); start += piece) {
    const at::Tensor wanted = want.slice(0, start, start + piece);
    at::Tensor error = errors(got.slice(0, start, start + piece), wanted);
    largest_error = std::max(largest_error, error.max().item<double>());
    error.div_(finite_magnitudes(wanted).add_(floor).mul_(share)).nan_to_num_(0, infinity);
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
  } else if (share >= 0.25) {
    comparison.result = undecidable;
    comparison.detail = "has a tolerance so wide that a wrong answer could pass";
  }
  return comparison;
}

}  // namespace ksweep
