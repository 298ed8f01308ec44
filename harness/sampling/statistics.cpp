#include "harness/sampling/statistics.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "harness/core/record.h"

namespace ksweep {

double quantile(std::span<const double> samples, double fraction) {
  if (samples.empty()) return not_a_number;
  std::vector<double> order{samples.begin(), samples.end()};
  const double rank = std::clamp(fraction, 0.0, 1.0) * static_cast<double>(order.size() - 1);
  const auto below = order.begin() + static_cast<std::ptrdiff_t>(rank);
  std::ranges::nth_element(order, below);
  if (below + 1 == order.end()) return *below;
  return std::lerp(*below, *std::min_element(below + 1, order.end()), rank - std::floor(rank));
}

double median(std::span<const double> samples) { return quantile(samples, 0.5); }

double quartile(std::span<const double> samples, int which) {
  return samples.size() < 2 ? not_a_number : quantile(samples, which / 4.0);
}

double interquartile_range(std::span<const double> samples) {
  return quartile(samples, 3) - quartile(samples, 1);
}

double latest_median(std::span<const double> samples) {
  return median(
      samples.last(std::max(std::min<std::size_t>(3, samples.size()), samples.size() / 4)));
}

bool is_steady(std::span<const double> samples) {
  if (samples.size() < 10) return false;
  const double middle = median(samples);
  const auto is_near = [middle](double value) { return std::abs(value - middle) <= 0.02 * middle; };
  // The number of samples below the true median is binomial, with deviation sqrt(n) / 2.
  const double reach = 0.98 / std::sqrt(static_cast<double>(samples.size()));
  return is_near(quantile(samples, 0.5 - reach)) && is_near(quantile(samples, 0.5 + reach)) &&
         is_near(latest_median(samples));
}

}  // namespace ksweep
