#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

/// The plain values in which a worker describes tensors, and is told how to compare them.
namespace ksweep::protocol {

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
  bool own_check = false;
  bool scores = false;         ///< An accuracy figure or metrics,
  bool scores_output = false;  ///< which are found from an output.
  StatedTolerance tolerance;
};

/// An element may be off by `relative` times the sum of its own size and the larger of `magnitude`
/// and a typical one, plus `slack_weight` times the sum of its own slack and the median one.
struct Allowance {
  double relative = 1;
  double magnitude = 0;
  double slack_weight = 0;
};

/// By dtype, the distance from the expected value that counts as none.
using Underflow = std::map<std::string, double>;

/// How far one tensor lies from another. NaN and infinity are equal only to themselves. All zero if
/// the two have different shapes, or no elements.
struct Deviation {
  double worst = 0;  ///< The largest error, as a multiple of what its element is allowed.
  std::int64_t index =
      0;  ///< Of that element in row-major order, and its real and imaginary parts.
  std::array<double, 2> found{};
  std::array<double, 2> expected{};
  double largest_error = 0;
  double largest = 0;  ///< Of the finite expected elements.
  double typical = 0;  ///< Their root mean square.
  bool any_finite = false;
  double median_slack = 0;
};

/// A comparison that a scenario's own check asked for, measured with a `relative` of 1.
struct Expectation {
  std::string what;
  Description actual;
  Description expected;
  StatedTolerance tolerance;
  Deviation deviation;
};

/// What came of a scenario's own check.
struct OwnCheck {
  std::optional<bool> passed;            ///< If it judges for itself, as in Python.
  std::optional<std::string> assertion;  ///< By which it failed.
  std::vector<Expectation> expectations;
  bool saw_gradients = false;
};

}  // namespace ksweep::protocol
