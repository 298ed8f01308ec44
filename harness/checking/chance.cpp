#include "harness/checking/chance.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace ksweep {
namespace {

using protocol::Summary;

// A figure may lie so many of the samples' standard deviations from their mean, plus a share of its
// scale for rounding, plus what so many elements could add that the samples happened to lack.
constexpr double deviations = 10;
constexpr double rounding = 0.03;
constexpr double rare_elements = 8;

struct Spread {
  double mean = 0;
  double deviation = 0;
};

Spread spread_of(const std::vector<Summary>& samples, double Summary::* figure) {
  const auto count = static_cast<double>(samples.size());
  Spread spread;
  for (const Summary& sample : samples) spread.mean += sample.*figure / count;
  for (const Summary& sample : samples)
    spread.deviation = std::hypot(spread.deviation, sample.*figure - spread.mean);
  spread.deviation /= std::sqrt(std::max(count - 1, 1.0));
  return spread;
}

}  // namespace

bool has_statistics(const Summary& summary) { return summary.elements >= 64; }

std::string how_it_stands_out(const Summary& ours, const std::vector<Summary>& samples) {
  const double scale = spread_of(samples, &Summary::root_mean_square).mean;
  // A reference that is zero but for rounding has no statistics that a kernel must share.
  if (!has_statistics(ours) || scale <= 1e-12) return "";
  struct Figure {
    const char* name;
    double Summary::* member;
    double scale;
    double one_element;  ///< The most that one adds, times the number of elements.
  };
  const double square = ours.clip * ours.clip / scale;
  for (const Figure& figure :
       {Figure{"a mean", &Summary::mean, scale, ours.clip},
        {"a mean magnitude", &Summary::mean_size, scale, ours.clip},
        {"a root mean square", &Summary::root_mean_square, scale, square / 2},
        {"a share of zeros", &Summary::zeros, 1, 1},
        {"an overlap with one answer of the reference", &Summary::overlap, scale, square}}) {
    const auto [mean, deviation] = spread_of(samples, figure.member);
    const double allowed = (deviations * deviation) + (rounding * figure.scale) +
                           (rare_elements * figure.one_element / ours.elements);
    const double excess = ours.*figure.member - mean;
    // A kernel may well draw the very numbers that gave that answer.
    if (excess < -allowed || (excess > allowed && figure.member != &Summary::overlap))
      return fmt::format("has {} of {:.3g}, expected {:.3g}", figure.name, ours.*figure.member,
                         mean);
  }
  return "";
}

}  // namespace ksweep
