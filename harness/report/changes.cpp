
#include <cmath>
#include "harness/core/ranges.h"
#include "harness/report/report.h"

namespace ksweep {
namespace {

std::string change_text(const Record& before, const Record& after, double effect) {
  const Measurement* const old = valid_timing(before);
  const Measurement* const now = valid_timing(after);
  if (old == nullptr || now == nullptr) return "";
  if (old->method != now->method) return "another method";
  const double ratio = now->median_ns / old->median_ns;
  if (!std::isfinite(ratio) || ratio <= 0) return "";
  const double factor = std::max(ratio, 1 / ratio);
  if (factor < 1 + effect || (old->q1_ns <= now->q3_ns && now->q1_ns <= old->q3_ns))
    return has_stalls(before) == has_stalls(after) ? "~" : "~?";
  const bool is_rough = std::ranges::any_of(joined(doubts_of(before), doubts_of(after)),
                                            [](const auto& doubt) { return doubt != "unchecked"; });
  return factor_text(factor) + (ratio > 1 ? " slower" : " faster") + (is_rough ? "?" : "");
}

/// Empty if the two timed the same thing in the same way.
std::string why_incomparable(const Header& before, const Header& after) {
  if (before.plan.scenario != after.plan.scenario) return "is of another scenario";
  if (!have_same_arguments(before, after)) return "has other --args";
  if (fact(before.provenance, "device_name") != fact(after.provenance, "device_name"))
    return "ran on another device";
  return is_called_from_cpp(before) == is_called_from_cpp(after)
             ? ""
             : "was called from another language";
}

}  // namespace

void add_changes(Table& table, const std::vector<std::size_t>& cases, const Results& results,
                 const Results& earlier) {
  if (const std::string reason = why_incomparable(earlier.header, results.header);
      !reason.empty()) {
    table.footer.push_back("The earlier version " + reason + ", so no change is shown.");
    return;
  }
  const std::map<std::size_t, std::size_t> baselines = match_cases(earlier, results);
  auto place = std::ranges::find(table.columns, "spread", &Table::Column::title);
  if (place == table.columns.end())
    place = std::ranges::find(table.columns, "outcome", &Table::Column::title);
  if (baselines.empty() || place == table.columns.end()) return;
  const auto column = place - table.columns.begin() + 1;
  table.columns.insert(place + 1,
                       {{"before", Table::Align::right}, {"change", Table::Align::left}});
  auto row = table.rows.begin();
  for (const std::size_t index : cases) {
    const Record before = baselines.contains(index) ? earlier.at(baselines.at(index)) : Record{};
    row->cells.insert(
        row->cells.begin() + column,
        {before.outcome == Outcome::pending ? "" : time_or_outcome(before),
         change_text(before, results.records.at(index), results.header.plan.settings.effect)});
    ++row;
  }
  table.footer.push_back(
      "before is the version of " + earlier.header.created +
      "; ~ marks a change within the spreads, and ? marks a time that has a doubt. The machine's "
      "speed may have changed too, so use `ksweep compare` for a verdict.");
  if (earlier.header.plan.definition.setup != results.header.plan.definition.setup)
    table.footer.emplace_back("The earlier version has another --setup.");
  if (const auto change = difference_of_switches(earlier.header, results.header); !change.empty())
    table.footer.push_back("PyTorch's settings differ: " + change + ".");
}

}  // namespace ksweep
