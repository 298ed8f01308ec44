#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

/// The plain values in which a worker describes tensors, and is told how to compare them.
namespace ksweep::protocol {

/// Places among a workload's input tensors, or among its parameters.
using Places = std::vector<std::int64_t>;

/// One input, output or gradient.
struct Description {
  std::vector<std::int64_t> sizes;
  std::string dtype;  ///< Empty for an output that is no tensor or number,
  std::string text;   ///< which is quoted here.
};

/// What a scenario says of its own rounding. The SDK's `Tolerance` explains the parts.
struct StatedTolerance {
  double growth = 0;
  double magnitude = 0;
  std::optional<double> relative;
};

/// What a workload offers to be checked by.
struct Checks {
  bool reference = false;
  bool is_own_reference = false;  ///< The reference is the very function that is timed.
  bool own_check = false;
  bool scores = false;         ///< An accuracy figure or metrics,
  bool scores_output = false;  ///< which are found from an output.
  StatedTolerance tolerance;
};

/// How to find each element's scale, which starts as the root mean square of the expected tensor.
struct Scaling {
  /// Sentinels are left out of it: the elements within a factor of four of the largest, if they are
  /// at least `least_sentinel`, and `sentinel_gap` times any other. Zero finds none.
  double least_sentinel = 0;
  double sentinel_gap = 0;
  /// It is at most `headroom` times that of any slice, along one dimension, that the element is in.
  /// Slices count if they have `least_slice` elements and over `least_share` of the whole's scale.
  double headroom = 0;
  std::int64_t least_slice = 0;
  double least_share = 0;
};

/// An element may be off by `relative` times the sum of its own size and the larger of `magnitude`
/// and its scale, plus one step, plus `sensitivity_weight` times the sum of its own sensitivity and
/// the median one. With sensitivity, a slice that is larger than the whole also raises its
/// elements' scale.
struct Allowance {
  double relative = 1;
  double magnitude = 0;
  Scaling scaling;
  double step = 0;  ///< A step is the larger of this and `step_share` of the element.
  double step_share = 0;
  double sensitivity_weight = 0;
  bool statistics = false;  ///< Whether to find the deviation's `moments`.
  /// Indices that select from an input are compared by the values that they select, and may be off
  /// by this, in place of `relative`. Zero compares them as they are.
  double selected = 0;
};

/// By dtype, the distance from the expected value that counts as none.
using Underflow = std::map<std::string, double>;

/// How far one tensor lies from another. NaN and infinity are equal only to themselves. All zero if
/// the two have different shapes, or no elements.
struct Deviation {
  double worst = 0;  ///< The largest error, as a multiple of what its element is allowed.
  /// That element's place in row-major order, and its real and imaginary parts.
  std::int64_t index = 0;
  std::array<double, 2> found{};
  std::array<double, 2> expected{};
  double largest_error = 0;     ///< Leaving out the finite errors of sentinels.
  double largest = 0;           ///< Of the finite expected elements,
  double largest_ordinary = 0;  ///< and of those that are no sentinels.
  double typical = 0;           ///< The root mean square of the latter.
  bool any_finite = false;
  bool all_finite = false;
  double median_sensitivity = 0;
  /// These are the values that indices select. A repeated or impossible index selects NaN.
  bool selected = false;
  /// The numbers of all elements, of those that count, and of those unequal in their dtype. Then,
  /// with r an element's error, x its value and s its scale, each over the sum of its size and
  /// scale: the sums of |r|, rr, rx, xx, rs and ss. In a complex tensor x and s are zero.
  std::array<double, 9> moments{};
};

/// A comparison that a scenario's own check asked for, measured with a `relative` of 1.
struct Expectation {
  std::string what;
  Description actual;
  Description expected;
  StatedTolerance tolerance;
  Deviation deviation;
};

}  // namespace ksweep::protocol
