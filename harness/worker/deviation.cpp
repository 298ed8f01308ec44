#include "harness/worker/deviation.h"

#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/worker/scales.h"
#include "harness/worker/tensors.h"

namespace ksweep {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

std::array<double, 2> parts_of(const at::Tensor& element) {
  const c10::complex<double> number = element.item().toComplexDouble();
  return {number.real(), number.imag()};
}

/// All of a Deviation's but the first. `size` is infinite for an element that is left out.
at::Tensor moments(const at::Tensor& got, const at::Tensor& want, const at::Tensor& error,
                   const at::Tensor& size, const at::Tensor& scale) {
  const at::Tensor weight =
      size.add(scale).reciprocal_().nan_to_num_(0, 0).masked_fill_(error.isinf(), 0);
  const at::Tensor relative = error.nan_to_num(0, 0).mul_(weight);
  at::Tensor own = weight.new_zeros(weight.sizes());
  at::Tensor shared = own;
  if (!got.is_complex() && !want.is_complex()) {
    own = want.to(at::kDouble).nan_to_num(0, 0, 0);
    relative.copysign_(got.to(at::kDouble).sub(own));
    own.mul_(weight);
    shared = weight.mul(scale);
  }
  const at::Tensor unequal =
      error.gt(0).logical_and_(got.to(widest(got)).ne(want.to(got.scalar_type()).to(widest(got))));
  return at::stack({weight.count_nonzero().to(at::kDouble), unequal.sum().to(at::kDouble),
                    relative.abs().sum(), relative.dot(relative), relative.dot(own), own.dot(own),
                    relative.dot(shared), shared.dot(shared)});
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
    same.logical_or_(found.isinf().logical_and_(actual.eq(expected.to(actual.scalar_type()))));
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
  const at::Tensor shaped = dense(expected.detach()).to(got.device());
  const at::Tensor want = shaped.reshape(-1);
  auto [found, shares] = find_scales(shaped, allowance);
  const at::Tensor give = slack.defined() && allowance.slack_weight > 0
                              ? slack.to(got.device()).reshape(-1)
                              : at::Tensor{};
  if (give.defined()) found.median_slack = give.median().item<double>();

  const at::Tensor one = got.new_ones({}, at::kDouble);
  const at::Tensor sums = one.new_zeros({allowance.statistics ? 8 : 0});
  // In pieces, which need little memory and on the CPU stay in its cache.
  const std::int64_t length = got.is_cuda() ? 4'194'304 : 65'536;
  for (std::int64_t start = 0; start < got.numel(); start += length) {
    const auto piece = [&](const at::Tensor& flat) { return flat.slice(0, start, start + length); };
    const at::Tensor error = distances(piece(got), piece(want), underflow);
    const at::Tensor size = magnitudes(piece(want));
    const at::Tensor counted =
        found.largest_ordinary < found.largest
            ? error.masked_fill(size.gt(found.largest_ordinary).logical_and_(error.isfinite()), 0)
            : error;
    found.largest_error = std::max(found.largest_error, counted.max().item<double>());
    const at::Tensor share = shares.defined() ? piece(shares) : one;
    const at::Tensor scale = share.mul(found.typical).clamp_min_(allowance.magnitude);
    const at::Tensor allowed = size.add(scale).mul_(allowance.relative);
    if (allowance.step > 0) allowed.add_(size.mul(allowance.step_share).clamp_min_(allowance.step));
    if (give.defined())
      allowed.add_(piece(give).add(share, found.median_slack), allowance.slack_weight);
    if (allowance.statistics)
      sums.add_(moments(piece(got), piece(want), error,
                        size.masked_fill_(size.gt(found.largest_ordinary), infinity), scale));
    const auto [worst, index] = error.div_(allowed).nan_to_num_(0, infinity).max(0);
    if (worst.item<double>() <= found.worst) continue;
    found.worst = worst.item<double>();
    found.index = start + index.item<std::int64_t>();
  }
  found.found = parts_of(got[found.index]);
  found.expected = parts_of(want[found.index]);
  found.moments[0] = static_cast<double>(got.numel());
  std::copy_n(sums.cpu().const_data_ptr<double>(), sums.numel(), &found.moments[1]);
  return found;
}

}  // namespace ksweep
