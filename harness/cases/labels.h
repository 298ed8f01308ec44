#pragma once

#include <string>
#include <vector>

#include "harness/core/case.h"

namespace ksweep {

/// A column of a file of cases that is named after no axis.
struct LabelColumn {
  std::string title;
  std::vector<std::string> cells;  ///< Those that are not empty.
};

/// Whether it holds numbers or switches, which its reader may take to change what is timed.
bool looks_like_an_axis(const LabelColumn& column);

/// Throws InputError if the column is far more likely to mean an axis than to be a label, since
/// something else would be timed under it. `unlisted` are the axes that have no column, with the
/// values that the sweep gives them as their defaults, and `given` are those that it names.
void require_a_label(const LabelColumn& column, const std::vector<Axis>& unlisted,
                     const std::vector<std::string>& given);

}  // namespace ksweep
