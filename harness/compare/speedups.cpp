#include "harness/compare/speedups.h"

#include <fmt/format.h>

#include <cmath>

#include "harness/compare/gains.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/report/report.h"

namespace ksweep::compare {
namespace {

std::vector<std::string> arms_of(const Comparison& comparison) {
  std::vector arms{comparison.baseline};
  for (const Pair& pair : comparison.pairs) add_once(arms, pair.arm);
  return arms;
}

/// An arm at one shape.
struct Entry {
  const Record* record = nullptr;
  std::string text;
  /// Its time on the baseline's scale, and what that may well be. NaN if it cannot be ranked.
  double time = not_a_number;
  double least = not_a_number;
  double most = not_a_number;
  std::vector<std::string> doubts;
};

/// By its quartiles, which cannot show how much the same code differs between processes.
Entry entry_of(const Record& record) {
  constexpr double between_processes = 1.05;
  Entry entry{.record = &record, .text = time_or_outcome(record), .doubts = doubts_of(record)};
  if (const Measurement* const timing = valid_timing(record)) {
    entry.time = timing->median_ns;
    entry.least = std::min(timing->q1_ns, entry.time / between_processes);
    entry.most = std::max(timing->q3_ns, entry.time * between_processes);
  }
  return entry;
}

Entry entry_of(const Pair& pair) {
  Entry entry = entry_of(pair.after);
  if (std::isnan(pair.ratio.value)) return entry;
  const double baseline = pair.before.timing->median_ns;
  entry.text = factor_text(1 / pair.ratio.value);
  entry.time = pair.is_unlike ? not_a_number : baseline * pair.ratio.value;
  if (!std::isnan(pair.ratio.low)) {
    entry.least = baseline * pair.ratio.low;
    entry.most = baseline * pair.ratio.high;
  }
  append(entry.doubts, doubt_codes(pair.findings));
  return entry;
}

/// One for each of `arms`.
std::vector<Entry> entries_of(const Pairs& shape, const std::vector<std::string>& arms) {
  std::vector<Entry> entries(arms.size());
  Entry& baseline = entries[0] = entry_of(shape[0]->before);
  if (is_added(*shape[0])) baseline.text.clear();
  for (const Pair* const pair : shape) {
    entries[std::ranges::find(arms, pair->arm) - arms.begin()] = entry_of(*pair);
    // An interval has the baseline's doubt in it.
    if (!std::isnan(pair->ratio.low)) baseline.least = baseline.most = baseline.time;
  }
  return entries;
}

Standing standing_of(const Pairs& shape, const std::vector<Entry>& entries,
                     const std::vector<std::string>& arms, double effect) {
  const auto rank = [](const Entry& entry) {
    return std::isnan(entry.time) ? INFINITY : entry.time;
  };
  const Entry& best = *std::ranges::min_element(entries, {}, rank);
  Standing standing{.point = shape[0]->point};
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    if (std::isnan(entry.time)) {
      if (entry.record != nullptr && valid_timing(*entry.record)) standing.is_judged = false;
    } else if (&entry == &best) {
      standing.fastest.insert(standing.fastest.begin(), arms[i]);
    } else if (entry.least <= best.most || entry.time < best.time * (1 + effect)) {
      standing.fastest.push_back(arms[i]);
    }
  }
  return standing;
}

std::vector<Pairs> shapes_of(const Comparison& comparison) {
  return group_by(all_pairs(comparison), [](const Pair* pair) { return pair->point; });
}

/// A cell for each arm, and a last cell that names the fastest arms.
void add_cells(Table::Row& row, const std::vector<Entry>& entries,
               const std::vector<std::string>& arms, const Standing& standing) {
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    if (!standing.fastest.empty() && arms[i] == standing.fastest[0])
      row.cell_tones[row.cells.size()] = Table::Tone::good;
    if (entry.record != nullptr && is_fault(entry.record->outcome))
      row.cell_tones[row.cells.size()] = Table::Tone::fault;
    // A factor is as doubtful as the baseline's time.
    const bool is_doubtful =
        !entry.doubts.empty() ||
        (!std::isnan(entry.time) && !entries[0].doubts.empty() && !std::isnan(entries[0].time));
    row.cells.push_back(entry.text + (is_doubtful ? " ?" : ""));
  }
  const auto names = map_each(standing.fastest, [](const auto& arm) { return label(arm, 40); });
  row.cells.push_back(standing.is_judged ? join(names, " or ") : "not judged");
}

std::string mean_text(const Summary& summary) {
  if (summary.timed == 0) return "";
  return factor_text(summary.speedup) + (summary.doubts.empty() ? "" : " ?") +
         (summary.timed < summary.shapes ? fmt::format(" ({} of {})", summary.timed, summary.shapes)
                                         : "");
}

std::string error_text(const Summary& summary) {
  return std::isnan(summary.error) ? "" : fmt::format("{:.1e}", summary.error);
}

void add_summaries(Table& table, const Comparison& comparison, std::size_t arms) {
  const std::vector<Summary> summaries = summarise(comparison);
  for (const auto& [title, text] : {std::pair{"geomean", &mean_text}, {"max error", &error_text}}) {
    for (std::size_t first = 0; first < summaries.size(); first += arms) {
      std::vector<std::string> cells(table.columns.size() - arms - 1);
      for (std::size_t arm = 0; arm < arms; ++arm) cells.push_back(text(summaries[first + arm]));
      if (join(cells, "").empty()) continue;
      cells[0] = trim(title + (" " + summaries[first].group));
      cells.emplace_back();
      table.rows.push_back({cells});
    }
  }
}

void add_footer(Table& table, const Comparison& comparison,
                const std::map<std::string, std::size_t>& doubts) {
  table.footer = describe_gains(comparison);
  table.footer.push_back(
      fmt::format("Each factor is a speed-up over {}, so above 1x is faster. Timed {}.",
                  label(comparison.baseline, 40), comparison.device));
  const auto counts = map_each(doubts, [](const auto& entry) {
    return fmt::format("{} ({})", entry.first, with_commas(entry.second));
  });
  if (!counts.empty())
    table.footer.push_back(
        "? marks a time that is in doubt: " + first_line(join(counts, ", "), 600) + ".");

  const bool has_intervals = std::ranges::any_of(
      comparison.pairs, [](const Pair& pair) { return !std::isnan(pair.ratio.low); });
  table.details = describe_findings(comparison, all_pairs(comparison), Detail::own_texts);
  table.details.emplace_back(
      has_intervals
          ? "The column fastest names several arms where 95% intervals cannot tell them apart."
          : "The column fastest names several arms where they are within 10% of each other, or "
            "their samples overlap. Run with --replicates 5 to decide closer races.");
  table.details.push_back(comparison.versions + ".");
}

Summary summary_of(const Pairs& pairs, const std::string& arm, bool is_baseline) {
  Summary summary{.arm = arm};
  Pairs timed;
  for (const Pair* const pair : pairs) {
    if (is_baseline) summary.error = std::fmax(summary.error, pair->before.error);
    if (is_baseline || pair->arm != arm) continue;
    summary.error = std::fmax(summary.error, pair->after.error);
    ++summary.shapes;
    if (!std::isnan(pair->ratio.value) && !pair->is_unlike) timed.push_back(pair);
  }
  summary.timed = timed.size();
  for (const Pair* const pair : timed) {
    for (const std::string& doubt : doubts_of(*pair)) add_once(summary.doubts, doubt);
  }
  if (!timed.empty()) summary.speedup = 1 / geometric_mean(timed);
  return summary;
}

}  // namespace

std::vector<Summary> summarise(const Comparison& comparison) {
  const std::vector<std::string> arms = arms_of(comparison);
  std::vector<Summary> summaries;
  for (const auto& [group, pairs] : groups_for_means(all_pairs(comparison))) {
    for (const std::string& arm : arms)
      summaries.emplace_back(summary_of(pairs, arm, &arm == arms.data())).group = group;
  }
  return summaries;
}

std::vector<Standing> standings_of(const Comparison& comparison) {
  const std::vector<std::string> arms = arms_of(comparison);
  return map_each(shapes_of(comparison), [&](const Pairs& shape) {
    return standing_of(shape, entries_of(shape, arms), arms, comparison.effect);
  });
}

Table make_speedup_table(const Comparison& comparison) {
  const std::vector<std::string> arms = arms_of(comparison);
  const Pair& example = comparison.pairs.at(0);
  std::vector<std::string> labels = with_parameters(comparison.axes, comparison);
  if (comparison.hidden.empty())
    std::erase(labels, "case");  // Its columns say more than its number.
  Table table{.heading = {comparison.title}, .columns = label_columns(labels, example)};
  if (labels.empty()) table.columns.push_back({""});
  for (const std::string& arm : arms)
    table.columns.push_back({label(arm, 40), Table::Align::right});
  table.columns.push_back({"fastest"});

  std::map<std::string, std::size_t> doubts;
  for (const Pairs& shape : shapes_of(comparison)) {
    Table::Row& row = table.rows.emplace_back();
    row.cells =
        map_each(labels, [&](const auto& name) { return value_text(shape[0]->point, name); });
    row.cells.resize(table.columns.size() - arms.size() - 1);
    const std::vector<Entry> entries = entries_of(shape, arms);
    add_cells(row, entries, arms, standing_of(shape, entries, arms, comparison.effect));
    for (const Entry& entry : entries) {
      for (const std::string& doubt : entry.doubts) ++doubts[doubt];
    }
  }
  add_summaries(table, comparison, arms.size());
  add_footer(table, comparison, doubts);
  return table;
}

}  // namespace ksweep::compare
