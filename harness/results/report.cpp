#include "harness/results/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/core/text.h"
#include "harness/results/figures.h"

namespace ksweep {
namespace {

using enum Table::Align;

constexpr std::size_t longest_cell = 100;

std::string spread_text(const Measurement& timing) {
  const double percent = 100 * timing.spread_ns / timing.median_ns;
  if (!std::isfinite(percent)) return "unknown";
  return percent < 0.1 ? "<0.1%" : fmt::format("{:.{}f}%", percent, percent < 10 ? 1 : 0);
}

/// The sizes alone, since a case is only ever inferred from its own series.
std::string cause_text(const Case& cause, const Grid& grid) {
  Case sizes;
  for (const Dimension& axis : grid.dimensions()) {
    const Value* const value = find_value(cause, axis.name);
    if (axis.monotone && value != nullptr) sizes.emplace_back(axis.name, *value);
  }
  return "inferred from " + to_text(sizes);
}

std::string note(const Record& record, const Grid& grid) {
  if (record.inferred_from) return cause_text(*record.inferred_from, grid);
  std::vector<std::string> parts;
  if (const Measurement* const timing = valid_timing(record)) {
    if (!timing->steady) parts.emplace_back("unsteady");
    if (!record.checked) parts.emplace_back("unchecked");
  }
  if (!record.evidence.empty()) {
    parts.push_back((record.phase.empty() ? "" : record.phase + ": ") +
                    first_line(record.evidence, longest_cell));
  }
  return join(parts, ", ");
}

Table::Tone tone(const Record& record) {
  if (is_fault(record.outcome)) return Table::Tone::fault;
  if (record.inferred_from) return Table::Tone::quiet;
  return record.outcome == Outcome::ok ? Table::Tone::plain : Table::Tone::warning;
}

Table::Row make_row(const Record& record, const Grid& grid, const std::vector<std::size_t>& axes) {
  Table::Row row{.tone = tone(record)};
  for (const std::size_t i : axes) {
    row.cells.push_back(first_line(to_text(record.point[i].second), longest_cell));
  }
  row.cells.push_back(to_text(record.outcome));
  if (const Measurement* const timing = valid_timing(record)) {
    row.cells.insert(row.cells.end(),
                     {format_time(timing->median_ns, justified_digits(*timing)),
                      spread_text(*timing), std::to_string(timing->count),
                      timing->peak_bytes ? format_bytes(*timing->peak_bytes) : ""});
  } else {
    row.cells.resize(row.cells.size() + 4);
  }
  row.cells.push_back(std::isnan(record.error) ? "" : fmt::format("{:.1e}", record.error));
  row.cells.push_back(note(record, grid));
  return row;
}

std::string fact(const Provenance& provenance, const char* key) {
  const auto found = provenance.find(key);
  return found == provenance.end() ? "unknown" : found->second;
}

std::vector<std::string> heading(const Header& header) {
  std::vector<std::string> fixed;
  for (const Dimension& axis : header.plan.grid.dimensions()) {
    if (axis.values.size() == 1) {
      fixed.push_back(axis.name + "=" + first_line(to_text(axis.values[0]), longest_cell));
    }
  }
  std::vector lines{fmt::format(
      "{} {}, PyTorch {}, timed by {}", header.plan.scenario, describe_device(header.provenance),
      fact(header.provenance, "torch"), fact(header.provenance, "method"))};
  if (!fixed.empty()) lines.push_back(join(fixed, " "));
  return lines;
}

std::vector<std::string> footer(const Results& results) {
  std::size_t timed = 0;
  std::size_t unsteady = 0;
  std::size_t brief = 0;
  std::size_t unchecked = 0;
  std::size_t inferred = 0;
  for (const auto& [index, record] : results.records) {
    inferred += record.inferred_from ? 1 : 0;
    const Measurement* const timing = valid_timing(record);
    if (timing == nullptr) continue;
    ++timed;
    unsteady += timing->steady ? 0 : 1;
    brief += timing->steady && !timing->settled ? 1 : 0;
    unchecked += record.checked ? 0 : 1;
  }
  std::vector lines{counted(results.grid().size(), "case") + ": " + results.counts().text()};
  const auto add = [&lines](std::size_t count, std::string_view text) {
    if (count > 0) lines.push_back(fmt::format("{} {}", with_commas(count), text));
  };
  add(inferred, "inferred from a smaller case, and not run.");
  add(unchecked, "unchecked: timed, but never compared with a reference.");
  add(unsteady, "unsteady: too few, too scattered or drifting samples. Try a larger --budget.");
  add(brief, "steady, but sampled for under 200 ms, which can miss a slow warm-up.");
  if (timed > 0) lines.emplace_back("time is the median call; spread is the interquartile range.");
  return lines;
}

}  // namespace

int justified_digits(const Measurement& timing) {
  if (std::isnan(timing.spread_ns) || timing.median_ns <= 0) return 2;
  // A handful of samples can agree by luck.
  const double most = timing.count < 10 ? 3 : 4;
  // The last digit is the one in which half of the spread begins.
  const double digits =
      std::floor(std::log10(timing.median_ns)) - std::floor(std::log10(timing.spread_ns / 2)) + 1;
  return static_cast<int>(std::clamp(digits, 2.0, most));
}

std::string describe_device(const Provenance& provenance) {
  const std::string device = fact(provenance, "device");
  const std::string name = fact(provenance, "device_name");
  return device == "cpu" ? fmt::format("on the CPU ({})", name)
                         : fmt::format("on {} ({})", name, device);
}

Table make_report(const Results& results) {
  const Grid& grid = results.grid();
  Table table{.heading = heading(results.header), .footer = footer(results)};
  // Sizes come first, so that the rows that one would compare stand together.
  std::vector<std::size_t> axes;
  for (const bool sizes : {true, false}) {
    for (std::size_t i = 0; i < grid.dimensions().size(); ++i) {
      const Dimension& axis = grid.dimensions()[i];
      if (axis.monotone != sizes || axis.values.size() == 1) continue;
      axes.push_back(i);
      const bool is_text = std::holds_alternative<std::string>(axis.values[0]);
      table.columns.push_back({axis.name, is_text ? left : right});
    }
  }
  table.columns.insert(table.columns.end(), {{"outcome", left},
                                             {"time", right},
                                             {"spread", right},
                                             {"samples", right},
                                             {"peak memory", right},
                                             {"error", right},
                                             {"note", left}});
  for (const std::size_t index : grid.by_shape()) {
    const auto found = results.records.find(index);
    if (found != results.records.end()) table.rows.push_back(make_row(found->second, grid, axes));
  }
  return table;
}

}  // namespace ksweep
