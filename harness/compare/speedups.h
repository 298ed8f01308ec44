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

/// A row for each shape and a column for each arm, and then their summaries.
Table make_speedup_table(const Comparison& comparison);

}  // namespace ksweep::compare
