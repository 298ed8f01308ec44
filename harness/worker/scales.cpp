#include "harness/worker/scales.h"

#include <ATen/ops/linalg_vector_norm.h>

#include <cmath>
#include <numeric>

#include "harness/worker/tensors.h"

namespace ksweep {
namespace {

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

}  // namespace

at::Tensor magnitudes(const at::Tensor& tensor) {
  return tensor.to(widest(tensor)).abs().nan_to_num_(0, 0, 0);
}

Scales find_scales(const at::Tensor& expected, const protocol::Allowance& allowance) {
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
  if (rules.headroom == 0 || found.typical == 0 || std::isinf(found.typical)) return {found};
  return {found, find_shares(sizes, found.typical, rules, allowance.slack_weight > 0)};
}

}  // namespace ksweep
