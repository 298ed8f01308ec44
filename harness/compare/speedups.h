#pragma once

#include "harness/compare/pairs.h"

namespace ksweep::compare {

/// What an arm gains over all the shapes of one MeanGroup.
struct Summary {
  std::string arm;
  std::string group;
  /// The geometric mean over the `timed` of its `shapes`, of the baseline's time over the arm's.
  double speedup = not_a_number;
  std::size_t timed = 0;
  std::size_t shapes = 0;
  std::vector<std::string> doubts;  ///< Those of any of its pairs.
  double error = not_a_number;      ///< The largest accuracy figure, of wrong cases too.
};

/// For each group, the baseline and then each arm.
std::vector<Summary> summarise(const Comparison& comparison);

/// Which arm is the fastest at one shape.
struct Standing {
  Case point;
  /// The fastest arm, and then those that cannot be told from it. Empty if no arm has a rank.
  std::vector<std::string> fastest;
  /// False if an arm has a time but no rank, as under another timing method. It may be the fastest.
  bool is_judged = true;
};

/// In the order of each shape's first pair.
std::vector<Standing> standings_of(const Comparison& comparison);

/// A row for each shape and a column for each arm, and then their summaries.
Table make_speedup_table(const Comparison& comparison);

}  // namespace ksweep::compare
