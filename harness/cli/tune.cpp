#include <fmt/format.h>

#include "harness/cli/console.h"
#include "harness/cli/open_run.h"
#include "harness/cli/tune_kernels.h"
#include "harness/core/text.h"
#include "harness/sweep/tuner.h"

namespace ksweep::cli {
namespace {

std::set<Case> lines_of_shard(const Plan& plan, const Shard& shard) {
  const auto axes = joined(plan.settings.tuning.value().over, {plan.settings.tuning->refine});
  std::set<Case> lines;
  for (const Cell& cell :
       take_shard(plan.grid, group_along(plan.grid, axes, plan.grid.smallest_first()), shard))
    lines.insert(line_through(plan, cell[0]));
  return lines;
}

TuningTask first_task(const Plan& plan, const std::set<Case>& lines, std::size_t pools) {
  TuningTask task;
  const tuning::Space space{plan};
  for (const tuning::Shape& shape : space.shapes()) {
    if (lines.contains(line_through(plan, shape.index))) task.shapes.push_back(shape.index);
  }
  if (const auto& time = plan.settings.tuning.value().search_time; time && !task.shapes.empty())
    task.time_each = *time / ((task.shapes.size() + pools - 1) / pools);
  return task;
}

int dry_run(const Plan& plan) {
  const tuning::Space space{plan};
  Table table = axes_of(plan);
  const auto counts =
      map_each(space.shapes(), [](const auto& shape) { return shape.candidates.size(); });
  table.footer = {fmt::format(
      "{}{} at each of {}", std::ranges::min(counts) < std::ranges::max(counts) ? "Up to " : "",
      counted(std::ranges::max(counts), "candidate"), counted(counts.size(), "shape"))};
  print(table);
  return 0;
}

bool lacks_a_winner(const Results& results, const std::set<Case>& lines) {
  const tuning::Space space{results.header.plan};
  return std::ranges::any_of(tuning::confirm(results, space), [&](const tuning::Confirmed& shape) {
    const bool was_declined =
        std::ranges::all_of(shape.shape->candidates, [&](tuning::Candidate one) {
          return results.at(shape.shape->index + one).outcome == Outcome::skipped;
        });
    return shape.tied.empty() && !was_declined &&
           lines.contains(line_through(results.header.plan, shape.shape->index));
  });
}

std::optional<std::pair<Plan, TuningTask>> refinement(const Results& results,
                                                      const std::set<Case>& lines) try {
  return next_refinement(results, lines);
} catch (const InputError& limit) {
  tell(fmt::format("warning: --refine stops here, since {}", limit.what()));
  return std::nullopt;
}

}  // namespace

int tune(const RunOptions& options) {
  PlannedRun run = plan_run(make_spec(options), options);
  if (run.plan.autotuning() != nullptr) return tune_kernels(run, options);
  if (options.dry_run) return dry_run(run.plan);
  const std::filesystem::path output = directory_for(options, run.plan);
  const std::set<Case> lines = lines_of_shard(run.plan, run.shard);

  OpenRun open{run, output, options};
  open.work([&](const std::vector<Pool*>& pools, const Observer& observer) {
    const TuningTask first = first_task(run.plan, lines, pools.size());
    run_tuning(open.results(), first, pools, observer);
    while (auto next = refinement(open.results(), lines)) {
      auto& [plan, task] = *next;
      task.time_each = first.time_each;
      open.grow(std::move(plan));
      run_tuning(open.results(), task, pools, observer);
    }
  });
  const bool failed = lacks_a_winner(open.results(), lines);
  open.finish([&](const Results& results) { print(report_of(results, output)); });
  return failed ? 1 : 0;
}

}  // namespace ksweep::cli
