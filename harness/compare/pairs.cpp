#include "harness/compare/pairs.h"

#include <cmath>

#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep::compare {

std::string value_text(const Case& point, const std::string& name) {
  return label(text_of(point, name), 60);
}

Case part_of(const Case& point, const std::vector<std::string>& names) {
  Case part;
  for (const std::string& name : names) part.emplace_back(name, *find_value(point, name));
  return part;
}

// The drawn or listed parameters follow their axis in a point, after all the other axes.
std::vector<std::string> with_parameters(std::vector<std::string> names,
                                         const Comparison& comparison) {
  const Pair& pair = comparison.pairs.at(0);
  if (std::ranges::count(names, "draw") + std::ranges::count(names, "case") == 0) return names;
  const Case& axes = pair.after.point.empty() ? pair.before.point : pair.after.point;
  for (const auto& [name, value] : pair.point) {
    if (find_value(axes, name) == nullptr && !contains(comparison.hidden, name))
      names.push_back(name);
  }
  return names;
}

std::vector<MeanGroup> groups_for_means(const Pairs& pairs) {
  std::vector<std::string> axes{"impl", "env", "stmt", "dtype"};
  std::erase_if(axes, [&](const std::string& axis) {
    return group_by(pairs, [&](const Pair* pair) { return value_text(pair->point, axis); }).size() <
           2;
  });
  const auto name_of = [&](const Pair* pair) {
    return join(map_each(axes, [&](const auto& axis) { return value_text(pair->point, axis); }),
                " ");
  };
  return map_each(group_by(pairs, name_of),
                  [&](const Pairs& group) { return MeanGroup{name_of(group[0]), group}; });
}

double geometric_mean(const Pairs& pairs) {
  double sum = 0;
  for (const Pair* const pair : pairs) sum += std::log(pair->ratio.value);
  return std::exp(sum / static_cast<double>(pairs.size()));
}

std::vector<Table::Column> label_columns(const std::vector<std::string>& names,
                                         const Pair& example) {
  return map_each(names, [&](const std::string& name) {
    const bool is_text = std::holds_alternative<std::string>(*find_value(example.point, name));
    return Table::Column{name, is_text ? Table::Align::left : Table::Align::right};
  });
}

}  // namespace ksweep::compare
