#include "harness/worker/deviation.h"

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "harness/worker/tensors.h"

namespace ksweep {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

using Dimensions = std::vector<std::int64_t>;

/// The dimensions within a slice: the last few, or all but one.
std::vector<Dimensions> slices(std::int64_t rank) {
  Dimensions all(rank);
  std::iota(all.begin(), all.end(), 0);
  std::vector<Dimensions> found;
  for (std::int64_t first = 2; first < rank; ++first)
    found.emplace_back(all.begin() + first, all.end());
  for (std::int64_t one = 0; one < rank && rank > 1; ++one)
    std::erase(found.emplace_back(all), one);
  return found;
}

/// Zeroes them in `sizes`, lowers `largest`, and returns their number.
std::int64_t drop_sentinels(const at::Tensor& sizes, double& largest,
                            const protocol::Scaling& rules) {
  if (rules.sentinel_gap == 0 || largest < rules.least_sentinel) return 0;
  const at::Tensor high = sizes.gt(largest / 4);
  const auto below = sizes.masked_fill(high, 0).max().item<double>();
  if (below == 0 || below * rules.sentinel_gap >= largest / 4) return 0;
  const auto count = high.sum().item<std::int64_t>();
  if (count < 2) return 0;
  sizes.masked_fill_(high, 0);
  largest = below;
  return count;
}

at::Tensor find_shares(const at::Tensor& sizes, double typical, const protocol::Scaling& rules,
                       bool rises) {
  at::Tensor down = sizes.new_ones({});
  at::Tensor up = down;
  for (const Dimensions& within : slices(sizes.dim())) {
    const at::Tensor norms =
        at::linalg_vector_norm(sizes, 2, within, /*keepdim=*/true).div_(typical);
    const std::int64_t length = sizes.numel() / norms.numel();
    if (!rises && norms.min().item<double>() * rules.headroom >= std::sqrt(length)) continue;
    const at::Tensor counts = sizes.count_nonzero(within).reshape(norms.sizes());
    const at::Tensor share = norms.div(counts.sqrt());
    share.masked_fill_(
        counts.ge(rules.least_slice).logical_and_(share.gt(rules.least_share)).logical_not_(), 1);
    down = down.minimum(share.mul(rules.headroom));
    if (rises) up = up.maximum(share);
  }
  return down.dim() == 0 ? at::Tensor{}
                         : down.where(down.lt(1), up).expand(sizes.sizes()).reshape(-1);
}

/// In float64, and zero where it is not finite.
at::Tensor magnitudes(const at::Tensor& tensor) {
  return tensor.to(widest(tensor)).abs().nan_to_num_(0, 0, 0);
}

/// The figures about the expected tensor, and each element's share of the whole tensor's scale, in
/// row-major order. That is undefined if all are 1. protocol::Scaling gives the rules.
std::pair<protocol::Deviation, at::Tensor> find_scales(const at::Tensor& expected,
                                                       const protocol::Allowance& allowance) {
  const protocol::Scaling& rules = allowance.scaling;
  const at::Tensor sizes = expected.to(widest(expected)).abs();
  protocol::Deviation found{.largest = sizes.max().item<double>()};
  found.any_finite = found.all_finite = std::isfinite(found.largest);
  if (!found.all_finite) {
    found.any_finite = sizes.isfinite().any().item<bool>();
    found.largest = sizes.nan_to_num_(0, 0, 0).max().item<double>();
  }
  found.largest_ordinary = found.largest;
  std::int64_t count = sizes.numel();
  // A second mask may have been added to the first.
  for (int mask = 0; mask < 2; ++mask)
    count -= drop_sentinels(sizes, found.largest_ordinary, rules);
  found.typical = at::linalg_vector_norm(sizes).item<double>() / std::sqrt(count);
  if (rules.headroom == 0 || found.typical == 0 || std::isinf(found.typical)) return {found, {}};
  return {found, find_shares(sizes, found.typical, rules, allowance.slack_weight > 0)};
}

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
