#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <set>

#include "harness/cases/jobs.h"
#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/cli/planning_watch.h"
#include "harness/cli/run_spec.h"
#include "harness/compare/tables.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/export/exports.h"
#include "harness/journal/run_directory.h"
#include "harness/loading/catalog.h"
#include "harness/process/launch.h"
#include "harness/report/progress.h"
#include "harness/report/report.h"
#include "harness/sweep/pools.h"
#include "harness/sweep/sweep.h"

namespace ksweep::cli {
namespace {

namespace fs = std::filesystem;

void dry_run(const Plan& plan, const Shard& shard, const std::optional<Results>& earlier) {
  Table table{.heading = {plan.scenario}, .columns = {{"axis"}, {"values"}}};
  for (const Dimension& axis : plan.grid.dimensions()) {
    table.rows.push_back({{axis.name, abbreviate(axis.values)}});
  }
  if (!plan.grid.draws().columns.empty()) {
    const Case first = plan.grid.expand({{plan.grid.draws().axis, 0}});
    table.heading.push_back("The first is " + to_text(first));
  }
  const std::vector<Cell> cells = make_cells(plan);
  std::size_t live = 0;
  for (const Cell& cell : cells) live += cell.size();
  std::size_t own = 0;
  std::size_t done = 0;
  for (const Cell& cell : take_shard(plan.grid, cells, shard)) {
    own += cell.size();
    for (const std::size_t index : cell) done += earlier ? earlier->records.count(index) : 0;
  }
  table.footer = {fmt::format("{} to run, {} skipped{}", counted(own - done, "case"),
                              with_commas(plan.grid.size() - live),
                              earlier ? ", " + with_commas(done) + " already finished" : "")};
  print(table);
}

std::size_t progress_columns() {
  if (!is_terminal(STDERR_FILENO)) return 0;
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

using Pools = std::vector<std::unique_ptr<Pool>>;

Header make_header(const Plan& plan, const Shard& shard, const Pool& pool) {
  Header header{.plan = plan,
                .provenance = pool.provenance(),
                .created = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
                .shard = shard};
  const Provenance own = own_provenance();
  header.provenance.insert(own.begin(), own.end());
  if (!plan.definition.environments.empty()) header.environments = pool.environments();
  for (auto& [name, facts] : header.environments) facts.insert(own.begin(), own.end());
  return header;
}

/// Runs what is left of the cells into the journal. The workers end with it.
void sweep(Results& results, const std::vector<Cell>& cells, Pools pools, JournalWriter& journal,
           const Interrupts& interrupts) {
  const Plan& plan = results.header.plan;
  std::optional<Progress> progress;
  std::chrono::steady_clock::time_point start;
  const auto clear = [&] { write_all(STDERR_FILENO, progress ? progress->clear() : ""); };
  Observer observer{.record = [&](const Record& record, bool replaces) {
    journal.append(record);
    if (!replaces)
      write_all(STDERR_FILENO, progress->advance(record, std::chrono::steady_clock::now() - start));
    interrupts.check();
  }};
  observer.begin = [&](const Pass& pass) {
    if (pass.replicate == 0) {
      tell(fmt::format("{}: {} {}{}{}", plan.scenario, counted(pass.cases, "case"),
                       describe_device(results.header.provenance),
                       pools.size() > 1 ? fmt::format(", {} at a time", pools.size()) : "",
                       pass.finished == 0 ? "" : ", resuming after " + with_commas(pass.finished)));
    }
    const std::string label =
        pass.replicate < plan.settings.replicates
            ? fmt::format("replicate {} of {}  ", pass.replicate + 1, plan.settings.replicates)
            : fmt::format("replicate {}, for the undecided  ", pass.replicate + 1);
    progress.emplace(pass.cases, pass.counts, pass.finished, progress_columns(),
                     plan.settings.replicates > 1 ? label : "");
    start = std::chrono::steady_clock::now();
  };
  observer.warn = [&](const std::string& warning) {
    clear();
    tell("warning: " + warning);
  };

  try {
    run_sweep(results, cells, map_each(pools, &std::unique_ptr<Pool>::get), observer);
  } catch (...) {
    clear();
    throw;
  }
  clear();
}

void print_report(const Results& results, const RunDirectory& directory) {
  const Settings& settings = results.header.plan.settings;
  if (settings.compare.empty()) {
    Table table = make_report(results);
    if (table.rows.size() > 200 && is_terminal(STDOUT_FILENO)) {
      std::erase_if(table.rows,
                    [](const Table::Row& row) { return row.tone != Table::Tone::fault; });
      table.footer.push_back(
          fmt::format("`ksweep show {}` prints every case.", directory.path().string()));
    }
    print(table);
  } else {
    const auto comparison =
        compare::over_axis(results, settings.compare, {.effect = settings.effect});
    for (const std::string& warning : comparison.warnings) tell("warning: " + warning);
    print(make_tables(comparison, {}));
  }
  tell("Saved " + directory.tensors().string());
}

}  // namespace

int run(const RunOptions& options) {
  const Interrupts interrupts;
  const auto [plan, calls, retry, jobs, shard] = plan_run(options, interrupts);
  if (options.dry_run) {
    const PlanningWatch watch{interrupts};
    std::error_code absent;
    const bool exists = fs::is_directory(options.output, absent);
    dry_run(plan, shard, exists ? find_earlier(options.output, plan, retry).results : std::nullopt);
    return 0;
  }
  if (options.output.empty()) {
    throw InputError("run needs a directory for its results; add -o runs/NAME");
  }

  const RunDirectory directory{options.output, shard};
  // Looked for first, since another shard may write both while the journals are being read.
  const bool had_tensors = fs::exists(directory.tensors());
  JournalContents stored = find_earlier(directory.path(), plan, retry);
  if (!stored.results && had_tensors) {
    throw InputError(
        "{} has no journal beside it and would be overwritten; move it, or give -o "
        "another directory",
        directory.tensors().string());
  }
  Pools pools = open_pools(plan, calls, jobs, directory.path(), interrupts);
  const Header header = make_header(plan, shard, *pools.at(0));
  if (!stored.results) stored.results.emplace(Results{.header = header});
  refuse_if_different(directory.path(), "from another build or device",
                      differences_of_build(stored.results->header, header));
  JournalWriter journal{directory.journal(), header};
  const Header first_header =
      std::exchange(stored.results->header, header);  // For this time's --timeout.
  // The journals are the source of results.pth, and other shards may have added to them.
  const auto save = [&] {
    stored.results->header = first_header;
    stored = read_journals(directory.path(), Samples::drop, std::move(stored));
    replace_file(directory.tensors(), to_pth(*stored.results));
  };

  const std::vector<Cell> cells = take_shard(plan.grid, make_cells(plan), shard);
  try {
    sweep(*stored.results, cells, std::move(pools), journal, interrupts);
  } catch (const std::runtime_error& cause) {
    try {
      save();
      tell(fmt::format(
          "{} with {}. Saved {}; the same command resumes.",
          dynamic_cast<const Interrupted*>(&cause) == nullptr ? "Stopped" : "Interrupted",
          stored.results->counts().text(), directory.tensors().string()));
    } catch (const std::runtime_error& error) {
      tell(fmt::format("warning: {}", error.what()));
    }
    throw;
  }
  save();
  const Results& results = *stored.results;
  if (shard.count == 1) {
    print_report(results, directory);
  } else {
    print(fmt::format("Shard {}/{} is finished. The run has {}.\n", shard.index, shard.count,
                      results.counts().text()));
  }
  const auto failed = [&results](std::size_t index) {
    return results.records.contains(index) && is_fault(results.records.at(index).outcome);
  };
  return std::ranges::any_of(cells,
                             [&](const Cell& cell) { return std::ranges::any_of(cell, failed); })
             ? 1
             : 0;
}

}  // namespace ksweep::cli
