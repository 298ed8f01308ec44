#include "harness/compare/intervals.h"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

#include "harness/core/ranges.h"
#include "harness/sampling/statistics.h"

namespace ksweep {
namespace {

using boost::math::students_t;

double p_value(const Estimate& estimate) {
  if (!std::isfinite(estimate.variance) || estimate.mean == 0) return 1;
  if (estimate.variance <= 0) return 0;
  return 2 *
         cdf(students_t{estimate.freedom}, -std::abs(estimate.mean) / std::sqrt(estimate.variance));
}

}  // namespace

double log_of(double nanoseconds) { return std::log(std::max(nanoseconds, 1e-3)); }

double mean_or_median_ns(const Measurement& timing) {
  return std::isnan(timing.mean_ns) ? timing.median_ns : timing.mean_ns;
}

double log_ratio_of_means(const Measurement& before, const Measurement& after) {
  return log_of(mean_or_median_ns(after)) - log_of(mean_or_median_ns(before));
}

double log_ratio(const Measurement& before, const Measurement& after, bool interleaved) {
  const std::size_t rounds = std::min(before.rounds_ns.size(), after.rounds_ns.size());
  if (!interleaved || rounds < 3) return log_of(after.median_ns) - log_of(before.median_ns);
  std::vector<double> logs(rounds);
  for (std::size_t i = 0; i < rounds; ++i)
    logs[i] = log_of(after.rounds_ns[i]) - log_of(before.rounds_ns[i]);
  return median(logs);
}

bool is_worse(const Estimate& one, const Estimate& other) {
  const Ratio first = interval(one, 0.01);
  const Ratio second = interval(other, 0.01);
  if (std::isnan(first.low) || std::isnan(second.low)) return one.mean > other.mean;
  if (first.low > 1 || second.low > 1) return first.low > second.low;
  return first.high > second.high;
}

Estimate paired(std::span<const double> log_ratios) {
  if (log_ratios.empty()) return {};
  const auto count = static_cast<double>(log_ratios.size());
  const double mean = std::accumulate(log_ratios.begin(), log_ratios.end(), 0.0) / count;
  double squares = 0;
  for (const double value : log_ratios) squares += (value - mean) * (value - mean);
  return {mean, count > 1 ? squares / (count - 1) / count : not_a_number, count - 1,
          log_ratios.size()};
}

Estimate unpaired(std::span<const double> old_logs, std::span<const double> new_logs) {
  const Estimate a = paired(old_logs);
  const Estimate b = paired(new_logs);
  if (std::min(a.replicates, b.replicates) == 1) {
    const Estimate& many = a.replicates > 1 ? a : b;
    return {b.mean - a.mean, many.variance * static_cast<double>(many.replicates + 1), many.freedom,
            1};
  }
  const double variance = a.variance + b.variance;
  const double freedom =
      variance * variance /
      ((a.variance * a.variance / a.freedom) + (b.variance * b.variance / b.freedom));
  return {b.mean - a.mean, variance, freedom, std::min(a.replicates, b.replicates)};
}

double corrected_alpha(std::span<const Estimate> family, double alpha) {
  std::vector<double> chances = map_each(family, p_value);
  std::ranges::sort(chances);
  const auto level = [&](std::size_t found) {
    return alpha * static_cast<double>(found) / static_cast<double>(family.size());
  };
  std::size_t found = family.size();
  while (found > 1 && chances[found - 1] > level(found)) --found;
  return level(found);
}

Ratio interval(const Estimate& estimate, double alpha) {
  Ratio ratio{.value = std::exp(estimate.mean), .replicates = estimate.replicates};
  if (!std::isfinite(estimate.variance)) return ratio;
  const double reach = estimate.variance > 0 ? -quantile(students_t{estimate.freedom}, alpha / 2) *
                                                   std::sqrt(estimate.variance)
                                             : 0;
  ratio.low = std::exp(estimate.mean - reach);
  ratio.high = std::exp(estimate.mean + reach);
  return ratio;
}

}  // namespace ksweep
