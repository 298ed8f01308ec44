#include "harness/compare/intervals.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ksweep {
namespace {

double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

/// The regularised incomplete beta function, by its hypergeometric series (DLMF 8.17.8), whose
/// terms are all positive.
double incomplete_beta(double x, double a, double b) {
  if (x > (a + 1) / (a + b + 2)) return 1 - incomplete_beta(1 - x, b, a);
  double sum = 1;
  double term = 1;
  for (int n = 0; term > 1e-17 * sum; ++n) {
    term *= (a + b + n) / (a + 1 + n) * x;
    sum += term;
  }
  return sum / a *
         std::exp((a * std::log(x)) + (b * std::log1p(-x)) + log_gamma(a + b) - log_gamma(a) -
                  log_gamma(b));
}

/// The chance that Student's distribution lies further from zero than t.
double tail(double t, double freedom) {
  return incomplete_beta(freedom / (freedom + (t * t)), freedom / 2, 0.5);
}

double critical_t(double alpha, double freedom) {
  double low = 1e-6;
  double high = 1e12;
  for (int step = 0; step < 50; ++step) {
    const double t = std::sqrt(low * high);
    (tail(t, freedom) > alpha ? low : high) = t;
  }
  return high;
}

double p_value(const Estimate& estimate) {
  if (!std::isfinite(estimate.variance) || estimate.mean == 0) return 1;
  return estimate.variance > 0
             ? tail(estimate.mean / std::sqrt(estimate.variance), estimate.freedom)
             : 0;
}

}  // namespace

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
  const double variance = a.variance + b.variance;
  const double freedom =
      variance * variance /
      ((a.variance * a.variance / a.freedom) + (b.variance * b.variance / b.freedom));
  return {b.mean - a.mean, variance, freedom, std::min(a.replicates, b.replicates)};
}

double corrected_alpha(std::span<const Estimate> family, double alpha) {
  std::vector<double> chances(family.size());
  std::ranges::transform(family, chances.begin(), p_value);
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
  const double reach = estimate.variance > 0
                           ? critical_t(alpha, estimate.freedom) * std::sqrt(estimate.variance)
                           : 0;
  ratio.low = std::exp(estimate.mean - reach);
  ratio.high = std::exp(estimate.mean + reach);
  return ratio;
}

}  // namespace ksweep
