#include "harness/compare/pairs.h"

#include <fmt/format.h>

#include <cmath>

#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep::compare {

Findings findings_of(const Pair& pair) {
  const Findings of_arm = findings_of(pair.after);
  Findings findings = joined(pair.findings, of_arm);
  for (Finding one : findings_of(pair.before)) {
    if (contains(of_arm, one)) continue;
    if (!is_plain(one)) one.text.insert(0, "in the baseline, ");
    findings.push_back(std::move(one));
  }
  return findings;
}

std::vector<std::string> doubts_of(const Pair& pair) {
  std::vector<std::string> doubts = doubts_of(pair.after);
  for (const std::string& doubt : joined(doubts_of(pair.before), doubt_codes(pair.findings)))
    add_once(doubts, doubt);
  return doubts;
}

std::string note_of(const Pair& pair) {
  if (!pair.findings.empty()) return join(map_each(pair.findings, &Finding::text), "; ");
  const Record& side = pair.after.outcome == Outcome::ok ? pair.before : pair.after;
  return side.outcome == Outcome::ok ? "" : first_line(evidence_of(side), 120);
}

double baseline_ns(const Pair& pair) {
  return has_finding(pair.findings, "by mean") ? mean_or_median_ns(pair.before.timing.value())
                                               : time_ns(pair.before);
}

std::string name_of(const Pair& pair, const Comparison& comparison) {
  return label(trim(pair.arm + " " + to_text(only(pair.point, comparison.axes))), 80);
}

std::vector<std::string> describe_findings(const Comparison& comparison, const Pairs& pairs,
                                           Detail detail) {
  constexpr std::size_t most_lines = 18;
  std::map<std::pair<int, std::string>, Pairs> places;
  for (const Pair* const pair : pairs) {
    for (const Finding& one : findings_of(*pair)) {
      if (detail == Detail::own_texts && is_plain(one) && !has_finding({one}, "by mean")) continue;
      const std::string code = one.severity == Severity::note ? "" : one.code + ": ";
      places[{-static_cast<int>(one.severity), code + first_line(one.text, 160)}].push_back(pair);
    }
  }
  std::vector<std::string> lines;
  for (const auto& [key, some] : places) {
    if (lines.size() == most_lines) {
      lines.push_back(fmt::format("And {} more, which `ksweep show` and -o FILE.json have.",
                                  with_commas(places.size() - most_lines)));
      break;
    }
    lines.push_back(fmt::format(
        "In {}: {}", some.size() > 1 ? counted(some.size(), "case") : name_of(*some[0], comparison),
        key.second));
  }
  return lines;
}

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
