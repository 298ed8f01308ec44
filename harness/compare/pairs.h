#pragma once

#include "harness/compare/comparison.h"
#include "harness/report/table.h"

/// What the tables of a comparison share.
namespace ksweep::compare {

using Pairs = std::vector<const Pair*>;

inline Pairs all_pairs(const Comparison& comparison) {
  return map_each(comparison.pairs, [](const Pair& pair) { return &pair; });
}

/// Its own, then its arm's, then its baseline's. Both sides may have the same one, which counts
/// once.
Findings findings_of(const Pair& pair);
/// The codes of the doubts of its times, and of their ratio.
std::vector<std::string> doubts_of(const Pair& pair);
/// In one line: why it has no ratio, or what qualifies that ratio.
std::string note_of(const Pair& pair);

/// Whether only the new one of two runs has the case.
inline bool is_added(const Pair& pair) {
  return pair.before.outcome == Outcome::pending && pair.before.point.empty();
}

/// The baseline's time that the ratio refers to, which is its median unless they go by their means.
double baseline_ns(const Pair& pair);

enum class Detail : std::uint8_t { all, own_texts };

/// A line for each distinct finding of these pairs, the gravest first, which says where it is.
/// `own_texts` leaves out those that say no more than their code.
std::vector<std::string> describe_findings(const Comparison& comparison, const Pairs& pairs,
                                           Detail detail);

/// Its arm, and the values in which it differs from the other pairs.
std::string name_of(const Pair& pair, const Comparison& comparison);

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
