#pragma once

#include <span>

namespace ksweep {

/// Interpolates linearly between order statistics, as NumPy does by default. NaN if empty.
double quantile(std::span<const double> samples, double fraction);
double median(std::span<const double> samples);
/// NaN for fewer than two samples.
double quartile(std::span<const double> samples, int which);
/// NaN for fewer than two samples, whose spread is unknown, not zero.
double interquartile_range(std::span<const double> samples);

/// The median of the latest quarter of the samples, or of the latest three if those are more.
double latest_median(std::span<const double> samples);

/// Whether the median of samples, given in the order taken, can be relied on: there are at least
/// ten, its 95% interval lies within 2% of it, and so does the median of the latest quarter.
bool is_steady(std::span<const double> samples);

}  // namespace ksweep
