#include "harness/worker/deviation.h"

#include <ATen/ops/isfinite.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/worker/tensors.h"

namespace ksweep {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
/// Large tensors are compared in pieces, so that the check needs little memory of its own.
constexpr std::int64_t piece = std::int64_t{1} << 20;

at::ScalarType widest(const at::Tensor& tensor) {
  return tensor.is_complex() ? at::kComplexDouble : at::kDouble;
}

at::Tensor finite_magnitudes(const at::Tensor& tensor) {
  return tensor.to(widest(tensor)).abs().nan_to_num_(0, 0, 0);
}

std::array<double, 2> parts_of(const at::Tensor& element) {
  const c10::complex<double> number = element.item().toComplexDouble();
  return {number.real(), number.imag()};
}

protocol::Deviation sizes_of(const at::Tensor& flat) {
  protocol::Deviation found;
  for (const at::Tensor& part : flat.split(piece)) {
    const at::Tensor sizes = finite_magnitudes(part);
    found.largest = std::max(found.largest, sizes.max().item<double>());
    found.typical = std::hypot(found.typical, at::linalg_vector_norm(sizes).item<double>());
    found.any_finite =
        found.any_finite || found.largest > 0 || at::isfinite(part).any().item<bool>();
  }
  found.typical /= std::sqrt(static_cast<double>(flat.numel()));
  return found;
}

}  // namespace

protocol::StatedTolerance stated(const Tolerance& tolerance) {
  return {tolerance.growth, tolerance.magnitude,
          tolerance.relative > 0 ? std::optional{tolerance.relative} : std::nullopt};
}

protocol::Description description(const at::Tensor& tensor) {
  return {tensor.sizes().vec(), dtype_name(tensor.scalar_type())};
}

at::Tensor distances(const at::Tensor& actual, const at::Tensor& expected,
                     const protocol::Underflow& underflow) {
  const at::Tensor found = actual.to(widest(actual));
  const at::Tensor wanted = expected.to(widest(expected));
  const at::Tensor distance = found.sub(wanted).abs();
  const bool exact = !is_inexact(actual) && !is_inexact(expected);
  const at::Tensor same = exact ? actual.eq(expected) : found.eq(wanted);
  // Integers past 2^53 can differ although their float64 values do not.
  if (exact) distance.clamp_min_(1);
  if (const auto least = underflow.find(dtype_name(actual.scalar_type()));
      least != underflow.end() && expected.is_floating_point()) {
    // A right answer overflows and underflows where its dtype must.
    same.logical_or_(actual.isinf().logical_and_(actual.eq(expected.to(actual.scalar_type()))));
    same.logical_or_(distance.le(least->second));
  }
  return distance.nan_to_num_(infinity, infinity)
      .masked_fill_(same.logical_or(found.isnan().logical_and(wanted.isnan())), 0);
}

protocol::Deviation deviation(const at::Tensor& actual, const at::Tensor& expected,
                              const protocol::Allowance& allowance,
                              const protocol::Underflow& underflow, const at::Tensor& slack) {
  if (actual.sizes() != expected.sizes() || actual.numel() == 0) return {};
  const at::Tensor got = dense(actual.detach()).reshape(-1);
  const at::Tensor want = dense(expected.detach()).to(got.device()).reshape(-1);
  const at::Tensor give = slack.defined() ? slack.to(got.device()).reshape(-1) : slack;
  protocol::Deviation found = sizes_of(want);
  if (give.defined()) found.median_slack = give.median().item<double>();

  for (std::int64_t start = 0; start < got.numel(); start += piece) {
    const at::Tensor wanted = want.slice(0, start, start + piece);
    const at::Tensor error = distances(got.slice(0, start, start + piece), wanted, underflow);
    found.largest_error = std::max(found.largest_error, error.max().item<double>());
    const at::Tensor allowed = finite_magnitudes(wanted)
                                   .add_(std::max(found.typical, allowance.magnitude))
                                   .mul_(allowance.relative);
    if (give.defined())
      allowed.add_(give.slice(0, start, start + piece).add(found.median_slack),
                   allowance.slack_weight);
    const auto [worst, index] = error.div_(allowed).nan_to_num_(0, infinity).max(0);
    if (worst.item<double>() <= found.worst) continue;
    found.worst = worst.item<double>();
    found.index = start + index.item<std::int64_t>();
    found.found = parts_of(got[found.index]);
    found.expected = parts_of(want[found.index]);
  }
  return found;
}

}  // namespace ksweep
