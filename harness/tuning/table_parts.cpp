#include "harness/tuning/table_parts.h"

#include <cmath>

#include "harness/compare/tables.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/report/report.h"
#include "harness/report/weights.h"

namespace ksweep::tuning {
namespace {

/// A configuration's number would say nothing.
std::string example_text(const Results& results, const Case& point) {
  if (results.header.plan.autotuning() == nullptr)
    return label(to_text(labels_of(results, point)), 80);
  const Case own = without(labels_of(results, results.grid().expand(point)),
                           {autotune::candidate_axis, results.grid().draws().axis});
  return label(to_text(filter(own, [](auto& one) { return one.second != Value{""}; })), 140);
}

}  // namespace

Case labels_of(const Results& results, const Case& point) {
  const Grid& grid = results.grid();
  return without(grid.varying(point),
                 joined(hidden_columns(results.header.plan), grid.foreign_axes(point)));
}

std::string values_text(const Space& space, Candidate candidate) {
  return join(map_each(space.values_of(candidate), [](auto& one) { return to_text(one.second); }),
              ",");
}

std::string gain_text(const Verdicts& verdicts, std::size_t shape, std::optional<Candidate> other,
                      double effect) {
  const Ratio ratio = gain_over(verdicts, shape, other);
  if (std::isnan(ratio.value)) return "";
  if (other == verdicts.winners[shape]) return "-";
  // A winner that several shapes share may be the slower at one of them.
  return is_gain(ratio, effect) || is_gain(ratio.inverse(), effect) ? compare::ratio_text(ratio)
                                                                    : "tied";
}

std::vector<std::string> notes_on(const Confirmed& shape, Candidate finalist) {
  return map_each(shape.findings(finalist),
                  [](const Finding& one) { return first_line(brief(one), 200); });
}

std::string why_no_winner(const Results& results, const Shape& shape) {
  const auto records =
      map_each(shape.candidates, [&](Candidate one) { return results.at(shape.index + one); });
  const auto unchecked = std::ranges::find_if(records, [](const Record& record) {
    return record.outcome == Outcome::ok && !may_win(record);
  });
  if (unchecked != records.end() && std::ranges::none_of(records, [](const Record& record) {
        return record.outcome == Outcome::ok && record.checked;
      }))
    return "no candidate could be checked: " + first_line(evidence_of(*unchecked), 200);
  const bool is_open = std::ranges::any_of(records, [](const Record& record) {
    return record.outcome == Outcome::pending || may_win(record);
  });
  return is_open ? "no winner is confirmed yet" : "no candidate both ran and passed its check";
}

Table dropped_table(const Results& results) {
  Table table{.columns = {{"dropped"}, {"cases", Table::Align::right}, {"such as"}, {"because"}}};
  std::map<std::string, std::vector<const Record*>> kinds;
  for (const auto& [index, record] : results.records) {
    const bool is_ok = record.outcome == Outcome::ok;
    if (!may_win(record)) kinds[is_ok ? "unchecked" : to_text(record.outcome)].push_back(&record);
  }
  for (const auto& [kind, records] : kinds) {
    const Record* const record = records[0];
    table.rows.push_back({{kind, with_commas(records.size()), example_text(results, record->point),
                           first_line(evidence_of(*record), 160)},
                          is_fault(record->outcome) ? Table::Tone::fault : Table::Tone::warning});
  }
  return table;
}

}  // namespace ksweep::tuning
