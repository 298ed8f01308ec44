#include "harness/tuning/kernel_tables.h"

#include <fmt/format.h>

#include "harness/compare/pairs.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/report/report.h"
#include "harness/tuning/kernel_winners.h"
#include "harness/tuning/table_parts.h"

namespace ksweep::tuning {
namespace {

using enum Table::Align;
using Places = std::vector<std::size_t>;

class KernelWriter {
 public:
  explicit KernelWriter(const Results& results)
      : results_(&results),
        known_(results.header.plan.autotuning()),
        effect_(results.header.plan.settings.effect),
        space_(results.header.plan),
        verdicts_(judge(results, space_)) {}

  [[nodiscard]] std::vector<Table> tables() const {
    Places launches;
    for (std::size_t place = 0; place < verdicts_.shapes.size(); ++place) {
      if (trial(place).launch) launches.push_back(place);
    }
    sort_by(launches, [this](std::size_t place) { return trial(place).launch; });
    std::vector<Table> all =
        map_each(group_by(launches, [this](std::size_t place) { return key(place).name; }),
                 [this](const Places& places) { return of_kernel(places); });
    if (Table last = of_all_kernels(); !last.rows.empty() || all.empty()) all.push_back(last);
    const Header& header = results_->header;
    std::vector heading{describe_run(header) + describe_conditions(header)};
    if (const Case fixed = without(space_.grid().fixed(), hidden()); !fixed.empty())
      heading.push_back(label(to_text(fixed), 200));
    all[0].heading = joined(heading, all[0].heading);
    all.back().footer = footer(launches);
    return all;
  }

 private:
  [[nodiscard]] const Shape& shape(std::size_t place) const {
    return *verdicts_.shapes[place].shape;
  }
  [[nodiscard]] const autotune::Trial& trial(std::size_t place) const {
    return shape(place).trial.value();
  }
  [[nodiscard]] const autotune::KernelKey& key(std::size_t place) const {
    return known_->kernel_keys.at(shape(place).family);
  }
  [[nodiscard]] std::vector<std::string> hidden() const {
    return {autotune::kernel_axis, autotune::candidate_axis, space_.grid().draws().axis};
  }
  [[nodiscard]] Case labels(std::size_t place) const {
    return without(labels_of(*results_, space_.sizes_of(shape(place))), hidden());
  }

  /// Where one work has several keys, these parts of the key tell them apart.
  [[nodiscard]] std::vector<std::string> telling_parts(const Places& places) const {
    std::vector<std::string> names;
    for (const Places& own :
         group_by(places, [this](std::size_t one) { return trial(one).work; })) {
      for (const std::size_t place : own) {
        for (const auto& entry : key(place).key) {
          if (!contains(key(own[0]).key, entry)) add_once(names, entry.first);
        }
      }
    }
    return names;
  }

  /// The cells from `time` on, but for the note.
  [[nodiscard]] std::vector<std::string> figures(std::size_t place, bool is_of_triton) const {
    const std::optional<Candidate>& winner = verdicts_.winners[place];
    if (!winner) return {"", ""};
    return {time_or_outcome(verdicts_.shapes[place].finalists.at(*winner)),
            is_of_triton ? gain_text(verdicts_, place, shape(place).baseline, effect_) : ""};
  }

  [[nodiscard]] std::vector<std::string> notes(std::size_t place) const {
    const Confirmed& own = verdicts_.shapes[place];
    if (const std::optional<Candidate>& winner = verdicts_.winners[place])
      return notes_on(own, *winner);
    if (own.finalists.empty()) return {why_no_winner(*results_, shape(place))};
    if (!trial(place).launch) {
      const Record record =
          results_->at(shape(place).index + verdicts_.by_family.at(shape(place).family));
      return {to_text(record.outcome) + ": " + first_line(evidence_of(record), 160)};
    }
    return {verdicts_.by_family.contains(shape(place).family)
                ? "the winner for this autotune key was not timed at this shape; give all the "
                  "shapes in one command"
                : "no finalist is right at every shape that has this autotune key"};
  }

  [[nodiscard]] bool fails_elsewhere(Candidate candidate, std::size_t place) const {
    return std::ranges::any_of(space_.shapes(), [&](const Shape& other) {
      return other.family == shape(place).family &&
             is_fault(results_->at(other.index + candidate).outcome);
    });
  }

  [[nodiscard]] Table::Row row(std::size_t place, const std::vector<std::string>& parts,
                               const std::vector<std::string>& names) const {
    const std::optional<Candidate>& winner = verdicts_.winners[place];
    Table::Row made{map_each(labels(place), [](const auto& one) { return to_text(one.second); }),
                    winner ? Table::Tone::plain : Table::Tone::warning};
    for (const std::string& name : parts)
      made.cells.push_back(compare::value_text(key(place).key, name));
    for (const std::string& name : names)
      made.cells.push_back(winner ? text_of(space_.values_of(*winner), name) : "");
    const std::optional<std::int64_t>& pick = key(place).pick;
    const bool is_baseline = pick == trial(place).candidate;
    append(made.cells, figures(place, is_baseline));
    made.cells.push_back(pick ? values_text(space_, space_.numbered(*pick)) : "");
    std::vector<std::string> own = notes(place);
    if (winner && !pick) own.insert(own.begin(), "Triton's own search gave no pick");
    if (winner && pick && !is_baseline) {
      const Outcome outcome = results_->at(shape(place).index + space_.numbered(*pick)).outcome;
      own.insert(own.begin(), outcome == Outcome::wrong ? "Triton's pick is wrong"
                                                        : "Triton's pick was dropped");
    }
    if (winner && is_baseline && fails_elsewhere(shape(place).baseline, place))
      own.insert(own.begin(), "Triton's pick fails at another shape with this key");
    made.cells.push_back(join(own, ", "));
    return made;
  }

  [[nodiscard]] Table with_labels(const std::string& title) const {
    Table table{.heading = {title}};
    for (const std::string& name :
         verdicts_.shapes.empty() ? std::vector<std::string>{} : keys_of(labels(0)))
      table.columns.push_back({name, right});
    return table;
  }

  [[nodiscard]] Table of_kernel(Places places) const {
    std::ranges::sort(places);
    std::vector<std::string> names;
    for (const std::size_t place : places) {
      for (const Candidate candidate : shape(place).candidates) {
        for (const std::string& name : keys_of(space_.values_of(candidate))) add_once(names, name);
      }
    }
    const std::vector<std::string> parts = telling_parts(places);
    Table table = with_labels("The winners of " + label(key(places[0]).name, 100));
    for (const std::string& name : parts) table.columns.push_back({"key " + name, right});
    for (const std::string& name : names) table.columns.push_back({name, right});
    append(table.columns, {{"time", right}, {"over Triton's pick"}, {"Triton's pick"}, {"note"}});
    for (const std::size_t place : places) table.rows.push_back(row(place, parts, names));
    return table;
  }

  [[nodiscard]] Table of_all_kernels() const {
    Table table = with_labels("All the winners together");
    append(table.columns, {{"time", right}, {"over Triton's picks"}, {"note"}});
    for (std::size_t work = 0; work < known_->works.size(); ++work) {
      const std::optional<std::size_t> place = together(work, verdicts_, *results_, space_);
      if (!place) continue;
      std::vector<std::string> own = notes(*place);
      const bool is_of_triton = known_->is_held_at_picks(known_->works[work]);
      if (!is_of_triton) own.insert(own.begin(), "not all of Triton's picks are right");
      const auto cells =
          map_each(labels(*place), [](const auto& one) { return to_text(one.second); });
      table.rows.push_back({joined(joined(cells, figures(*place, is_of_triton)), {join(own, ", ")}),
                            verdicts_.winners[*place] ? Table::Tone::plain : Table::Tone::fault});
    }
    return table;
  }

  [[nodiscard]] std::vector<std::string> footer(const Places& launches) const {
    std::size_t offered = 0;
    std::size_t tried = 0;
    std::size_t fatal = 0;
    bool has_votes = false;
    for (const std::size_t place : launches) {
      for (const Candidate candidate : shape(place).candidates) {
        const auto record = results_->records.find(shape(place).index + candidate);
        ++offered;
        if (record == results_->records.end()) continue;
        ++tried;
        has_votes = has_votes || has_finding(record->second.findings, "majority");
        fatal +=
            contains(std::array{Outcome::crash, Outcome::timeout}, record->second.outcome) ? 1 : 0;
      }
    }
    std::vector lines{fmt::format("{} of {} were tried, counting each kernel and shape apart.",
                                  with_commas(tried), counted(offered, "configuration"))};
    if (has_votes) {
      lines.emplace_back(
          "The work has no reference, so each configuration was checked against the answer that "
          "most of them agree on. A fault that most of them share goes unseen.");
    }
    if (fatal > 0) {
      lines.push_back(fmt::format(
          "Triton's own autotuner would have stopped at a crash or a hang, so it picked without "
          "{}.",
          counted(fatal, "configuration")));
    }
    append(lines, map_each(findings_of(*results_), sentence));
    lines.push_back(
        fmt::format("Each time is that of the whole call, with any other kernels held at Triton's "
                    "picks where those picks are right. Gains have 95% intervals. A difference "
                    "under {:g}% counts as a tie, and - means that Triton picked the winner.",
                    100 * effect_));
    return lines;
  }

  const Results* results_;
  const autotune::Autotuning* known_;
  double effect_;
  Space space_;
  Verdicts verdicts_;
};

}  // namespace

std::vector<Table> make_kernel_tables(const Results& results) {
  return KernelWriter{results}.tables();
}

}  // namespace ksweep::tuning
