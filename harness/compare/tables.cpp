#include "harness/compare/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/compare/gains.h"
#include "harness/compare/pairs.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/report/report.h"

namespace ksweep::compare {
namespace {

using enum Table::Align;
constexpr std::size_t extremes = 10;

/// Its own median may lie on the other side of the baseline's, where the machine drifted.
std::string arm_time_text(const Pair& pair) {
  if (pair.after.point.empty() && pair.verdict == Verdict::missing) return "absent";
  if (std::isnan(pair.ratio.value)) return time_or_outcome(pair.after);
  const Measurement& baseline = *valid_timing(pair.before);
  return format_time(baseline_ns(pair) * pair.ratio.value, justified_digits(baseline));
}

std::string baseline_text(const Pair& pair) {
  const Measurement* const timing = valid_timing(pair.before);
  return timing == nullptr ? to_text(pair.before.outcome)
                           : format_time(baseline_ns(pair), justified_digits(*timing));
}

Table::Tone tone_of(Verdict verdict) {
  using enum Table::Tone;
  constexpr std::array tones{good, fault, plain, quiet, quiet, fault, fault, warning, quiet};
  return tones.at(static_cast<std::size_t>(verdict));
}

/// `labels` head the rows: their axes, and what was drawn for them.
Table pivot(const Comparison& comparison, const Pairs& pairs, const Layout& layout,
            const std::vector<std::string>& labels) {
  Table table{.columns = label_columns(labels, *pairs[0])};
  const bool has_doubts =
      std::ranges::any_of(pairs, [](const Pair* pair) { return !doubts_of(*pair).empty(); });
  std::map<Case, std::size_t> rows;
  std::map<std::pair<Case, std::optional<std::string>>, std::size_t> columns;
  for (const Pair* const pair : pairs) {
    const Case block = part_of(pair->point, layout.columns);
    const std::string suffix = block.empty() ? "" : " (" + label(to_text(block), 60) + ")";
    const auto [base, new_block] = columns.try_emplace({block, std::nullopt}, table.columns.size());
    if (new_block) table.columns.push_back({label(comparison.baseline, 40) + suffix, right});
    const auto [arm, new_arm] = columns.try_emplace({block, pair->arm}, table.columns.size());
    if (new_arm) {
      append(table.columns,
             {{label(pair->arm, 40) + suffix, right}, {"ratio", left}, {"verdict", left}});
      if (has_doubts) table.columns.push_back({"doubts", left});
    }
    const auto [place, new_row] = rows.try_emplace(part_of(pair->point, labels), table.rows.size());
    Table::Row& row = new_row ? table.rows.emplace_back() : table.rows[place->second];
    row.cells.resize(table.columns.size());
    for (std::size_t i = 0; i < labels.size(); ++i)
      row.cells[i] = value_text(pair->point, labels[i]);
    const std::size_t own = arm->second;
    row.cells[base->second] = is_added(*pair) ? "" : baseline_text(*pair);
    row.cells[own] = arm_time_text(*pair);
    row.cells[own + 1] = ratio_text(pair->ratio);
    row.cells[own + 2] = to_text(pair->verdict);
    if (has_doubts) row.cells[own + 3] = join(doubts_of(*pair), ", ");
    row.cell_tones[own + 1] = row.cell_tones[own + 2] = tone_of(pair->verdict);
  }
  for (Table::Row& row : table.rows) row.cells.resize(table.columns.size());
  return table;
}

Layout complete(Layout layout, const std::vector<std::string>& axes) {
  const std::vector<std::string> named = joined(layout.rows, layout.columns);
  for (const std::string& name : named) {
    if (axes.empty())
      throw InputError("these cases differ along no other axis; leave out --rows and --columns");
    require_known("axis to lay out", name, axes);
    if (std::ranges::count(named, name) > 1)
      throw InputError(name + " is given twice; put it in --rows or in --columns");
  }
  std::vector<std::string>& rest =
      !layout.rows.empty() && layout.columns.empty() ? layout.columns : layout.rows;
  for (const std::string& name : axes) {
    if (name != "threads" && !contains(named, name)) rest.push_back(name);
  }
  return layout;
}

/// The pairs that have a ratio, for each arm.
std::map<std::string, Pairs> timed_by_arm(const Pairs& pairs) {
  std::map<std::string, Pairs> arms;
  for (const Pair* const pair : pairs) {
    if (!std::isnan(pair->ratio.value)) arms[pair->arm].push_back(pair);
  }
  return arms;
}

/// Of the pairs that were judged, for each arm and each group.
std::vector<std::string> geometric_means(const Comparison& comparison, const Pairs& pairs) {
  std::vector<std::string> lines;
  for (const Pairs& own : group_by(pairs, [](const Pair* pair) { return pair->arm; })) {
    const std::string& arm = own[0]->arm;
    for (auto& [group, judged] : groups_for_means(own)) {
      const std::size_t left_out = std::erase_if(judged, [](const Pair* pair) {
        return pair->verdict == Verdict::unjudged || std::isnan(pair->ratio.value);
      });
      if (judged.empty()) continue;
      lines.push_back(fmt::format(
          "Geometric mean of the times of {} over {}{}: {}{}", label(arm, 40),
          label(comparison.baseline, 40), group.empty() ? "" : " in " + group,
          ratio_text({geometric_mean(judged)}),
          left_out == 0
              ? ""
              : fmt::format(", without {} that cannot be judged", counted(left_out, "case"))));
    }
  }
  return lines;
}

void add_extremes(std::vector<Table>& tables, const Comparison& comparison, const Pairs& pairs) {
  const std::vector<std::string> labels = with_parameters(comparison.axes, comparison);
  const auto add = [&](const std::string& heading, const Pairs& some) {
    if (!some.empty()) tables.emplace_back(pivot(comparison, some, {}, labels)).heading = {heading};
  };
  for (auto [arm, timed] : timed_by_arm(pairs)) {
    std::ranges::sort(timed, {},
                      [](const Pair* pair) { return std::pair{pair->ratio.value, pair->index}; });
    const auto count = static_cast<std::ptrdiff_t>(std::min(extremes, (timed.size() + 1) / 2));
    add(fmt::format("The {} lowest ratios of {}", count, label(arm, 40)),
        {timed.begin(), timed.begin() + count});
    add(fmt::format("The {} highest", count), {timed.end() - count, timed.end()});
  }
  add("Without a ratio",
      filter(pairs, [](const Pair* pair) { return std::isnan(pair->ratio.value); }));
}

Table totals(const Comparison& comparison, const Pairs& pairs) {
  std::map<Verdict, std::size_t> counts;
  for (const Pair* const pair : pairs) ++counts[pair->verdict];
  Table table{
      .footer = {fmt::format("{}: {}", counted(pairs.size(), "comparison"), to_text(counts))},
      .details = describe_findings(comparison, pairs, Detail::all)};
  if (const auto means = geometric_means(comparison, pairs); !means.empty())
    table.footer.push_back(join(means, ";\n"));
  table.details.push_back(fmt::format(
      "A ratio is an arm's time over the baseline's, so under 1x is faster. Its 95% interval is "
      "corrected for the number of cases. A change under {:g}% counts as none.",
      100 * comparison.effect));
  table.details.emplace_back(
      "An arm's time is shown as the baseline's time multiplied by the ratio.");
  return table;
}

}  // namespace

std::string ratio_text(const Ratio& ratio) {
  if (std::isnan(ratio.value)) return "";
  const double magnitude = std::floor(std::log10(ratio.value));
  // Down to the digit in which half of the interval begins, but from two to four of them.
  const double wanted = std::isnan(ratio.low)
                            ? 3
                            : magnitude - std::floor(std::log10((ratio.high - ratio.low) / 2)) + 1;
  const int decimals = static_cast<int>(
      std::max(0.0, std::clamp(wanted, magnitude == 0 ? 3.0 : 2.0, 4.0) - 1 - magnitude));
  std::string value = fmt::format("{:.{}f}x", ratio.value, decimals);
  if (std::isnan(ratio.low)) return value;
  if (ratio.high > 1e3 * ratio.value) return value + " [any]";
  // Rounded outwards, so that it never looks tighter than it is.
  const double scale = std::pow(10.0, decimals);
  return fmt::format("{0} [{1:.{3}f}, {2:.{3}f}]", value, std::floor(ratio.low * scale) / scale,
                     std::ceil(ratio.high * scale) / scale, decimals);
}

std::vector<Table> make_tables(const Comparison& comparison, const Layout& given) {
  const Layout layout = complete(given, comparison.axes);
  const bool grouped = layout.rows.size() + layout.columns.size() < comparison.axes.size();
  const Pairs pairs = all_pairs(comparison);
  std::map<Case, Pairs> groups;
  for (const Pair* const pair : pairs)
    groups[grouped ? part_of(pair->point, {"threads"}) : Case{}].push_back(pair);
  std::vector<Table> tables{{.heading = {comparison.title}}};
  if (comparison.fuzzed && pairs.size() > 2 * extremes && !given.all && given.rows.empty() &&
      given.columns.empty()) {
    add_extremes(tables, comparison, pairs);
  } else {
    for (const auto& [threads, group] : groups) {
      tables.push_back(pivot(comparison, group, layout, with_parameters(layout.rows, comparison)));
      if (grouped) tables.back().heading = {to_text(threads)};
    }
  }
  if (!pairs.empty() || comparison.gains.empty()) tables.push_back(totals(comparison, pairs));
  if (!comparison.gains.empty()) tables.push_back({.footer = describe_gains(comparison)});
  return tables;
}

}  // namespace ksweep::compare
