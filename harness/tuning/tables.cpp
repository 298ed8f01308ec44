#include "harness/tuning/tables.h"

#include <fmt/format.h>

#include <cmath>

#include "harness/cases/settings.h"
#include "harness/compare/pairs.h"
#include "harness/compare/tables.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/report/report.h"
#include "harness/report/weights.h"
#include "harness/tuning/kernel_tables.h"
#include "harness/tuning/table_parts.h"

namespace ksweep::tuning {
namespace {

using enum Table::Align;

class Writer {
 public:
  explicit Writer(const Results& results)
      : results_(&results),
        settings_(&results.header.plan.settings),
        space_(results.header.plan),
        verdicts_(judge(results, space_)) {}

  [[nodiscard]] Table winners() const {
    const Header& header = results_->header;
    Table table{.heading = {describe_run(header) + describe_conditions(header)},
                .footer = footer()};
    if (const Case fixed = space_.grid().fixed(); !fixed.empty())
      table.heading.push_back(label(to_text(fixed), 200));
    std::vector<std::string> names = keys_of(varying(space_.sizes_of(space_.shapes().at(0))));
    for (const std::string& name : settings_->tuning->over) {
      names.push_back(name);
      if (name == space_.grid().draws().axis) append(names, space_.grid().draws().columns);
    }
    for (const std::string& name : names) table.columns.push_back({name, right});
    append(table.columns,
           {{"time", right}, {"over baseline"}, {"over best single"}, {"tied with"}, {"note"}});
    for (std::size_t i = 0; i < verdicts_.shapes.size(); ++i) table.rows.push_back(row(i, names));
    return table;
  }

 private:
  [[nodiscard]] Case varying(const Case& point) const { return labels_of(*results_, point); }

  [[nodiscard]] std::string name_of(Candidate candidate) const {
    return label(to_text(space_.values_of(candidate)), 100);
  }

  [[nodiscard]] Table::Row row(std::size_t place, const std::vector<std::string>& names) const {
    const Confirmed& shape = verdicts_.shapes[place];
    const std::optional<Candidate>& winner = verdicts_.winners[place];
    Case point = space_.sizes_of(*shape.shape);
    if (winner) append(point, space_.values_of(*winner));
    Table::Row row{
        map_each(names, [&](const auto& name) { return compare::value_text(point, name); })};
    if (!winner) {
      append(row.cells, {"", "", "", "", why_no_winner(*results_, *shape.shape)});
      row.tone = Table::Tone::warning;
      return row;
    }
    std::vector<std::string> tied;
    for (const Candidate other : shape.tied) {
      if (other != *winner) tied.push_back(values_text(space_, other));
    }
    const Record& record = shape.finalists.at(*winner);
    std::vector<std::string> notes = notes_on(shape, *winner);
    if (const double regret = shape.regret(*winner); regret >= settings_->effect)
      notes.push_back("a tied candidate measured " + share_text(regret) + " faster");
    if (!shape.finalists.contains(shape.shape->baseline))
      notes.emplace_back("the baseline was dropped");
    append(row.cells, {time_or_outcome(record),
                       gain_text(verdicts_, place, shape.shape->baseline, settings_->effect),
                       gain_text(verdicts_, place, verdicts_.best_single, settings_->effect),
                       first_line(join(tied, "; "), 60), join(notes, ", ")});
    return row;
  }

  [[nodiscard]] std::string describe(const Crossover& crossover) const {
    const std::string& axis = settings_->tuning->refine;
    const Confirmed& below = verdicts_.shapes[crossover.below];
    const Case others = without(varying(space_.sizes_of(*below.shape)), {axis});
    const Confirmed& above = verdicts_.shapes[crossover.above];
    std::string text = fmt::format("{} gives way to {} between {}={} and {}{}",
                                   name_of(crossover.first), name_of(crossover.second), axis,
                                   size_along(space_, below, axis), size_along(space_, above, axis),
                                   others.empty() ? "" : " for " + label(to_text(others), 80));
    if (!std::isnan(crossover.at)) text += fmt::format(", at about {:.0f}", crossover.at);
    for (const auto& [shape, one] :
         {std::pair{&above, crossover.first}, {&below, crossover.second}}) {
      if (const Outcome outcome = results_->at(shape->shape->index + one).outcome;
          outcome != Outcome::ok && outcome != Outcome::pending)
        text += fmt::format("; {} ends as `{}` at {}", name_of(one), to_text(outcome),
                            size_along(space_, *shape, axis));
    }
    return text +
           (crossover.gaps.empty() ? "." : "; the search for this crossover did not finish.");
  }

  [[nodiscard]] std::string describe_only_rule(bool all_were_tried) const {
    const Candidate winner = verdicts_.rules[0].candidate;
    if (std::ranges::any_of(verdicts_.shapes, [&](const Confirmed& shape) {
          return shape.finalists.contains(winner) && shape.regret(winner) >= settings_->effect;
        }))
      return fmt::format(
          "Nothing is shown to beat {}, though some candidates measured faster. A larger --budget "
          "or --max-replicates may decide.",
          name_of(winner));
    return fmt::format("{} is the fastest{}, or tied for it, at every shape.", name_of(winner),
                       all_were_tried ? "" : " of those that were tried");
  }

  [[nodiscard]] std::vector<std::string> footer() const {
    std::size_t cases = 0;
    bool has_check = false;
    for (const Confirmed& shape : verdicts_.shapes) {
      cases += shape.shape->candidates.size() + shape.shape->left_out;
      for (const auto& [candidate, record] : shape.finalists)
        has_check = has_check || !has_no_check(record);
    }
    std::vector lines{fmt::format("{} of {} were tried at {}. The baseline is {}.",
                                  with_commas(results_->records.size()), counted(cases, "case"),
                                  counted(verdicts_.shapes.size(), "shape"),
                                  name_of(space_.shapes().at(0).baseline))};
    if (verdicts_.rules.empty()) return lines;
    if (const double gain = mean_gain(verdicts_, verdicts_.best_single, settings_->effect);
        gain > 1) {
      lines.push_back(fmt::format(
          "The best single configuration is {}. Choosing by shape is {} as fast in geometric mean, "
          "and takes {}.",
          name_of(verdicts_.best_single.value_or(0)), factor_text(gain),
          counted(verdicts_.rules.size(), "rule")));
    } else if (verdicts_.rules.size() == 1) {
      lines.push_back(describe_only_rule(results_->records.size() == cases));
    }
    if (verdicts_.unconfirmed_single) {
      lines.push_back(fmt::format(
          "No best single configuration is confirmed. {} looked the best in the race; run the "
          "command again, without --shard, to confirm it.",
          name_of(*verdicts_.unconfirmed_single)));
    }
    if (cases > verdicts_.shapes.size() && results_->records.size() <= verdicts_.shapes.size())
      lines.emplace_back(
          "Only the baseline was tried, so this shows nothing; give more --search-time.");
    for (const Crossover& crossover : verdicts_.crossovers) lines.push_back(describe(crossover));
    if (!has_check)
      lines.emplace_back(
          "The scenario has no check, so the winners' answers are not shown to be right.");
    append(lines, map_each(findings_of(*results_), sentence));
    lines.push_back(fmt::format(
        "Times and gains are from the confirmation alone, with 95% intervals. Candidates are tied "
        "unless one is shown to be {:g}% faster, and a tie goes to the choice that needs fewer "
        "rules.",
        100 * settings_->effect));
    return lines;
  }

  const Results* results_;
  const Settings* settings_;
  Space space_;
  Verdicts verdicts_;
};

}  // namespace

std::vector<Table> make_tables(const Results& results) {
  std::vector<Table> tables;
  if (const Table dropped = dropped_table(results); !dropped.rows.empty())
    tables.push_back(dropped);
  if (results.header.plan.autotuning() == nullptr) {
    tables.push_back(Writer{results}.winners());
  } else {
    append(tables, make_kernel_tables(results));
  }
  return tables;
}

}  // namespace ksweep::tuning
