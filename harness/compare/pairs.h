#pragma once

#include "harness/compare/comparison.h"
#include "harness/report/table.h"

/// What the tables of a comparison share.
namespace ksweep::compare {

using Pairs = std::vector<const Pair*>;

/// Empty if the point lacks it.
std::string value_text(const Case& point, const std::string& name);
Case part_of(const Case& point, const std::vector<std::string>& names);
/// The names of axes, and after them any parameters that were drawn or listed.
std::vector<std::string> with_parameters(std::vector<std::string> names, const Pair& pair);
std::vector<Table::Column> label_columns(const std::vector<std::string>& names,
                                         const Pair& example);
/// Of their ratios.
double geometric_mean(const Pairs& pairs);

}  // namespace ksweep::compare
