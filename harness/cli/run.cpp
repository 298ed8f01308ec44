#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/cli/earlier_run.h"
#include "harness/cli/open_run.h"
#include "harness/cli/planning_watch.h"
#include "harness/cli/run_script.h"
#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/journal/retiming.h"

namespace ksweep::cli {
namespace {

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
  Table table = axes_of(plan);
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

bool has_a_fault(const Results& results, const std::vector<Cell>& cells) {
  return std::ranges::any_of(cells | std::views::join, [&](std::size_t index) {
    return std::ranges::any_of(results.replicates_of(index), is_fault, &Record::outcome);
  });
}

}  // namespace

int run(const RunOptions& options) {
  PlannedRun run = plan_run(make_spec(options), options);
  const Plan& plan = run.plan;
  const fs::path output = directory_for(options, plan);
  if (plan.definition.script) return run_script(run, output, options);
  if (options.dry_run) {
    const PlanningWatch watch;
    dry_run(plan, run.shard, finished_in(output, run, options.again));
    return 0;
  }

  OpenRun open{run, output, options};
  const std::vector<Cell> cells = take_shard(plan.grid, make_cells(plan), run.shard);
  open.work([&](const std::vector<Pool*>& pools, const Observer& observer) {
    run_sweep(open.results(), cells, pools, observer);
  });
  const bool failed = has_a_fault(open.results(), cells);
  open.finish([&](const Results& results) { print_report(results, output); });
  return failed ? 1 : 0;
}

}  // namespace ksweep::cli
