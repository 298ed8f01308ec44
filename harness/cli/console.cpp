#include "harness/cli/console.h"

#include <unistd.h>

#include "harness/compare/tables.h"
#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "harness/journal/versions.h"
#include "harness/report/report.h"
#include "harness/report/weights.h"
#include "harness/tuning/tables.h"

namespace ksweep::cli {
namespace {

InputError no_journal(const std::filesystem::path& directory) {
  if (const auto kept = previous_version(directory)) {
    return InputError{
        "the latest version of {} has no results, since its --again timed nothing. The earlier "
        "version is safe; give {}",
        directory.string(), kept->string()};
  }
  return InputError{"{} holds no journal; give the directory that `ksweep run -o` wrote",
                    directory.string()};
}

}  // namespace

void print(const Table& table) {
  const bool coloured = is_terminal(STDOUT_FILENO) && variable("NO_COLOR").empty();
  print(render_text(table, coloured ? Colour::on : Colour::off));
}

void print(const std::vector<Table>& tables) {
  for (const Table& table : tables) {
    if (&table != tables.data()) print("\n");
    print(table);
  }
}

void warn_of(const Findings& findings) {
  for (const Finding& one : findings) tell("warning: " + one.text);
}

Table axes_of(const Plan& plan) {
  Table table{.heading = {plan.scenario}, .columns = {{"axis"}, {"values"}}};
  for (const Dimension& axis : plan.grid.dimensions()) {
    table.rows.push_back({{(axis.owners.empty() ? "" : join(axis.owners, ",") + ".") + axis.name,
                           abbreviate(axis.values)}});
  }
  if (!plan.grid.draws().columns.empty()) {
    const Case first = plan.grid.expand({{plan.grid.draws().axis, 0}});
    table.heading.push_back("The first is " + to_text(first));
  }
  return table;
}

JournalContents find_run(const std::filesystem::path& directory, Samples samples) {
  JournalContents contents = read_journals(directory, samples);
  for (const std::string& warning : contents.warnings) tell("warning: " + warning);
  return contents;
}

Results load_run(const std::filesystem::path& directory, Samples samples) {
  JournalContents contents = find_run(directory, samples);
  if (const std::string missing = missing_shards(contents); !missing.empty())
    tell("warning: " + missing);
  if (contents.results) return *std::move(contents.results);
  throw no_journal(directory);
}

Header load_header(const std::filesystem::path& directory) {
  std::optional<Results> results = read_headers(directory).results;
  if (!results) throw no_journal(directory);
  // Only a script's records tell its grid.
  return results->header.plan.has_open_grid() ? load_run(directory).header
                                              : std::move(results->header);
}

std::vector<Table> report_of(const Results& results, const std::filesystem::path& directory) {
  if (results.header.plan.settings.tuning) return tuning::make_tables(results);
  std::optional<Results> earlier;
  if (const auto kept = previous_version(directory))
    earlier = read_journals(*kept, Samples::drop).results;
  std::vector<Table> tables;
  tables.push_back(make_report(results, earlier ? &*earlier : nullptr));
  if (!results.grid().draws().weighted) return tables;
  const Totals totals{results};
  std::vector<Table> origins = totals.origins();
  if (!origins.empty()) origins[0].heading = std::exchange(tables[0].heading, {});
  tables.push_back(totals.summary());
  return joined(std::move(origins), tables);
}

void print_report(const Results& results, const std::filesystem::path& directory) {
  const Settings& settings = results.header.plan.settings;
  if (settings.compare.empty() || previous_version(directory)) {
    std::vector<Table> tables = report_of(results, directory);
    Table& table =
        *std::ranges::max_element(tables, {}, [](const Table& one) { return one.rows.size(); });
    if (table.rows.size() > 200 && is_terminal(STDOUT_FILENO)) {
      std::erase_if(table.rows,
                    [](const Table::Row& row) { return row.tone != Table::Tone::fault; });
      table.footer.push_back(
          fmt::format("`ksweep show {}` prints every case.", directory.string()));
    }
    print(tables);
    if (!settings.compare.empty()) print("\n");
  }
  if (!settings.compare.empty()) {
    const auto comparison =
        compare::over_axis(results, settings.compare, {.effect = settings.effect});
    warn_of(comparison.findings);
    print(make_tables(comparison, {}));
  }
}

}  // namespace ksweep::cli
