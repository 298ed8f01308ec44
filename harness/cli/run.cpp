#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <ranges>
#include <set>

#include "harness/cases/jobs.h"
#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/cli/earlier_run.h"
#include "harness/cli/planning_watch.h"
#include "harness/cli/run_spec.h"
#include "harness/compare/tables.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/export/exports.h"
#include "harness/journal/own_cases.h"
#include "harness/journal/retiming.h"
#include "harness/journal/run_directory.h"
#include "harness/journal/versions.h"
#include "harness/loading/catalog.h"
#include "harness/process/launch.h"
#include "harness/process/programs.h"
#include "harness/report/progress.h"
#include "harness/report/report.h"
#include "harness/sweep/pools.h"
#include "harness/sweep/sweep.h"

namespace ksweep::cli {
namespace {

namespace fs = std::filesystem;

/// What is finished of the plan's cases, and would stay so if the code has not changed.
std::optional<Results> finished_in(const fs::path& directory, const PlannedRun& run, bool again) {
  std::error_code absent;
  if (again || !fs::is_directory(directory, absent) ||
      !reason_to_start_anew(directory, run.plan).empty())
    return std::nullopt;
  JournalContents stored = find_run(directory, Samples::drop);
  if (!stored.results) return std::nullopt;
  // The run has not grown yet, so the plan may have cases that it lacks.
  Results own = stored.results->grown_by(run.plan).restricted_to({.plan = run.plan});
  drop_for_retiming(own, stored.headers, run.retry);
  return own;
}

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

/// Of the repository that holds the scenario's file, or else the first impl's or this directory.
std::string git_commit(const Definition& definition, const Interrupts& interrupts) {
  const auto git = find_program("git");
  if (!git) return "";
  std::string file = definition.file();
  if (file.empty() && !definition.impls.empty())
    file = Definition{.what = definition.impls[0].second}.file();
  const Finished found =
      run_program({*git, "-C", fs::path{file}.parent_path(), "rev-parse", "HEAD"}, interrupts,
                  {.limit = std::chrono::seconds{5}});
  return found.status == 0 ? std::string{trim(found.output)} : "";
}

Header make_header(const PlannedRun& run, Pool& pool, const Interrupts& interrupts) {
  Header header{.plan = run.plan,
                .provenance = pool.provenance(),
                .created = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
                .shard = run.shard,
                .sources = pool.take_sources()};
  Provenance own = own_provenance();
  if (const std::string commit = git_commit(run.plan.definition, interrupts); !commit.empty())
    own["git_commit"] = commit;
  header.provenance.insert(own.begin(), own.end());
  if (!run.plan.definition.environments.empty()) header.environments = pool.environments();
  for (auto& [name, facts] : header.environments) facts.insert(own.begin(), own.end());
  for (Source source : run.plan.definition.sources) {
    for (const auto& [environment, facts] : pool.environments()) {
      source.env = environment;
      header.sources.push_back(source);
    }
  }
  return header;
}

/// Runs what is left of the cells into the journal, and returns whether anything was. The workers
/// end with it.
bool sweep(Results& results, const std::vector<Cell>& cells, Pools pools, JournalWriter& journal,
           const Interrupts& interrupts) {
  const Plan& plan = results.header.plan;
  std::optional<Progress> progress;
  std::chrono::steady_clock::time_point start;
  const auto clear = [&] { write_all(STDERR_FILENO, progress ? progress->clear() : ""); };
  Observer observer{.record = [&](const Record& record, bool replaces) {
    journal.append(record);
    if (!replaces && progress)
      write_all(STDERR_FILENO, progress->advance(record, std::chrono::steady_clock::now() - start));
    interrupts.check();
  }};
  observer.begin = [&](const Pass& pass) {
    if (pass.finished == pass.cases) return;
    if (!progress) {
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
  return progress.has_value();
}

bool has_a_fault(const Results& results, const std::vector<Cell>& cells) {
  return std::ranges::any_of(cells | std::views::join, [&](std::size_t index) {
    return std::ranges::any_of(results.replicates_of(index), is_fault, &Record::outcome);
  });
}

void tell_of_age(const Results& results) {
  Nanos latest{};
  std::set<std::string> failures;
  for (const auto& [index, record] : results.records) {
    latest = std::max(latest, record.ended);
    if (record.outcome != Outcome::ok && record.outcome != Outcome::skipped)
      failures.insert(to_text(record.outcome));
  }
  if (latest == Nanos{}) return;  // A shard may have no case.
  const std::string retry = join({failures.begin(), failures.end()}, ",");
  tell(
      fmt::format("Nothing to run: these results are from {:%F %R} UTC. --again times them anew{}.",
                  fmt::gmtime(static_cast<std::time_t>(latest / std::chrono::seconds{1})),
                  retry.empty() ? "" : ", and --retry " + retry + " only the failed ones"));
}

void print_report(const Results& results, const RunDirectory& directory) {
  const Settings& settings = results.header.plan.settings;
  if (settings.compare.empty() || previous_version(directory.path())) {
    std::vector<Table> tables = report_of(results, directory.path());
    Table& table = tables[0];
    if (table.rows.size() > 200 && is_terminal(STDOUT_FILENO)) {
      std::erase_if(table.rows,
                    [](const Table::Row& row) { return row.tone != Table::Tone::fault; });
      table.footer.push_back(
          fmt::format("`ksweep show {}` prints every case.", directory.path().string()));
    }
    print(tables);
    if (!settings.compare.empty()) print("\n");
  }
  if (!settings.compare.empty()) {
    const auto comparison =
        compare::over_axis(results, settings.compare, {.effect = settings.effect});
    for (const std::string& warning : comparison.warnings) tell("warning: " + warning);
    print(make_tables(comparison, {}));
  }
  tell("Saved " + directory.tensors().string());
}

void tell_of_stop(const std::runtime_error& cause, const std::function<Results()>& save,
                  const RunDirectory& directory, bool again) {
  try {
    tell(fmt::format(
        "{} with {}. Saved {}; the same command resumes{}.",
        dynamic_cast<const Interrupted*>(&cause) == nullptr ? "Stopped" : "Interrupted",
        save().counts().text(), directory.tensors().string(), again ? ", without --again" : ""));
  } catch (const std::runtime_error& error) {
    tell(fmt::format("warning: {}", error.what()));
  }
}

}  // namespace

int run(const RunOptions& options) {
  const Interrupts interrupts;
  PlannedRun run = plan_run(options, interrupts);
  const Plan& plan = run.plan;
  const fs::path output =
      options.output.empty() ? default_directory(plan, options.again) : fs::path{options.output};
  if (options.dry_run) {
    const PlanningWatch watch{interrupts};
    dry_run(plan, run.shard, finished_in(output, run, options.again));
    return 0;
  }

  const RunDirectory directory{output, run.shard};
  if (options.output.empty()) tell("Results go to " + output.string());
  repair_versions(output);
  {
    const Descriptor steady = lock_version(output, /*alone=*/false);
    require_no_lone_tensors(directory);
  }
  std::optional<std::string> anew = options.again ? "" : reason_to_start_anew(output, plan);
  if (!options.again && anew->empty()) anew.reset();
  Pools pools = open_pools(plan, run.calls, run.jobs, output, interrupts, std::move(run.describer));
  Header header = make_header(run, *pools.at(0), interrupts);

  Descriptor lock = lock_version(output, anew.has_value());
  JournalContents stored = continue_run(directory, header, *pools[0], anew);
  const fs::path journal_path = directory.journal_for(header, stored);
  JournalWriter journal{journal_path, header};
  lock.close();

  OwnCases own{read_journals(output, Samples::drop, std::move(stored)), header, run.retry};
  const std::vector<Cell> cells = take_shard(plan.grid, make_cells(plan), run.shard);
  const auto save = [&] {
    Results whole = std::move(own).read_whole_run(output);
    replace_file(directory.tensors(), to_pth(whole));
    return whole;
  };
  bool ran = false;
  try {
    ran = sweep(own.results(), cells, std::move(pools), journal, interrupts);
  } catch (const std::runtime_error& cause) {
    tell_of_stop(cause, save, directory, options.again);
    throw;
  }
  const bool failed = has_a_fault(own.results(), cells);
  const Results results = save();
  if (run.shard.count == 1) {
    print_report(results, directory);
  } else {
    print(fmt::format("Shard {}/{} is finished. The run has {}.\n", run.shard.index,
                      run.shard.count, results.counts().text()));
  }
  if (!ran) tell_of_age(results);
  return failed ? 1 : 0;
}

}  // namespace ksweep::cli
