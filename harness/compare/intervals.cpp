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

struct Mean {
  double value;
  double variance;  ///< Of the mean.
  double freedom;
};

Mean mean_of(std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, squares / (count - 1) / count, count - 1};
}

Ratio around(const Mean& mean, std::size_t replicates, double alpha) {
  Ratio ratio{.value = std::exp(mean.value), .replicates = replicates};
  if (replicates < 2 || !std::isfinite(mean.variance)) return ratio;
  const double reach =
      mean.variance > 0 ? student_t(alpha, mean.freedom) * std::sqrt(mean.variance) : 0;
  ratio.low = std::exp(mean.value - reach);
  ratio.high = std::exp(mean.value + reach);
  return ratio;
}

}  // namespace

double student_t(double alpha, double freedom) {
  double low = 1e-6;
  double high = 1e12;
  for (int step = 0; step < 50; ++step) {
    const double t = std::sqrt(low * high);
    (incomplete_beta(freedom / (freedom + (t * t)), freedom / 2, 0.5) > alpha ? low : high) = t;
  }
  return high;
}

Ratio paired_ratio(std::span<const double> log_ratios, double alpha) {
  return around(mean_of(log_ratios), log_ratios.size(), alpha);
}

Ratio unpaired_ratio(std::span<const double> old_logs, std::span<const double> new_logs,
                     double alpha) {
  const Mean a = mean_of(old_logs);
  const Mean b = mean_of(new_logs);
  const double variance = a.variance + b.variance;
  const double freedom =
      variance * variance /
      ((a.variance * a.variance / a.freedom) + (b.variance * b.variance / b.freedom));
  return around({b.value - a.value, variance, freedom}, std::min(old_logs.size(), new_logs.size()),
                alpha);
}

}  // namespace ksweep
