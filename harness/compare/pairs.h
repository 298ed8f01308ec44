#pragma once

#include "harness/compare/comparison.h"
#include "harness/report/table.h"

/// What the tables of a comparison share.
namespace ksweep::compare {

using Pairs = std::vector<const Pair*>;

inline Pairs all_pairs(const Comparison& comparison) {
  return map_each(comparison.pairs, [](const Pair& pair) { return &pair; });
}

/// Empty if the point lacks it.
std::string value_text(const Case& point, const std::string& name);
Case part_of(const Case& point, const std::vector<std::string>& names);
/// The names of axes, and after them any parameters that were drawn or listed.
std::vector<std::string> with_parameters(std::vector<std::string> names,
                                         const Comparison& comparison);
std::vector<Table::Column> label_columns(const std::vector<std::string>& names,
                                         const Pair& example);

/// Pairs that one mean may cover: of one dtype, and of one impl, environment and statement.
struct MeanGroup {
  std::string name;  ///< The values in which it differs from the others, such as "mine float32".
  Pairs pairs;
};
std::vector<MeanGroup> groups_for_means(const Pairs& pairs);

/// Of their ratios.
double geometric_mean(const Pairs& pairs);

}  // namespace ksweep::compare
