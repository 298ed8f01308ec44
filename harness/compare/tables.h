#pragma once

#include "harness/compare/comparison.h"
#include "harness/report/table.h"

namespace ksweep::compare {

struct Layout {
  /// Axes that neither names go to the rows, unless only `rows` is given.
  std::vector<std::string> rows;
  std::vector<std::string> columns;
  bool all = false;  ///< Of a fuzzed run too, and not only its extremes.
};

/// A table for each value of `threads`, then the totals.
std::vector<Table> make_tables(const Comparison& comparison, const Layout& given);

/// "1.10x [1.08, 1.12]", with the digits that the interval justifies.
std::string ratio_text(const Ratio& ratio);

}  // namespace ksweep::compare
