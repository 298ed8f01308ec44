#include "harness/cli/tune_kernels.h"

#include <fmt/format.h>

#include "harness/cases/growth.h"
#include "harness/cli/console.h"
#include "harness/cli/open_run.h"
#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/sweep/kernel_checks.h"
#include "harness/sweep/kernel_survey.h"
#include "harness/sweep/pools.h"
#include "harness/sweep/tuner.h"
#include "harness/tuning/kernel_winners.h"
#include "harness/tuning/table_parts.h"

namespace ksweep::cli {
namespace {

using autotune::Autotuning;

Autotuning known_in(const fs::path& directory, const Plan& plan, bool again) {
  if (again || !stored_header(directory)) return {};
  const Plan stored = load_header(directory).plan;
  const bool fits = stored.autotuning() != nullptr && differences(stored, plan).empty();
  return fits ? *stored.autotuning() : Autotuning{};
}

int list_kernels(const Plan& plan) {
  const Results results{.header = {.plan = plan}};
  const tuning::Space space{plan};
  Table table{.heading = {plan.scenario},
              .columns = {{"case"}, {"kernel"}, {"key"}, {"configurations", Table::Align::right}}};
  for (const tuning::Shape& shape : space.shapes()) {
    if (!shape.trial.value().launch) continue;
    const autotune::KernelKey& own = plan.autotuning()->kernel_keys.at(shape.family);
    const Case labels = without(tuning::labels_of(results, space.sizes_of(shape)),
                                {autotune::kernel_axis, plan.grid.draws().axis});
    table.rows.push_back({{label(to_text(labels), 100), label(own.name, 100),
                           label(to_text(own.key), 140), with_commas(shape.candidates.size())}});
  }
  print(table);
  return 0;
}

/// Adds a case in which each work of several kernels has all of its winners.
Autotuning with_combinations(const Results& results) {
  Autotuning known = *results.header.plan.autotuning();
  const tuning::Space space{results.header.plan};
  const tuning::Verdicts verdicts = judge(results, space);
  for (const tuning::Shape& shape : space.shapes()) {
    autotune::Work& work = known.works.at(shape.trial.value().work);
    const std::vector<std::int64_t> winners = winners_of(work, verdicts, space);
    const std::vector<std::int64_t> held = map_each(work.launches, &autotune::Launch::held);
    if (winners.size() < 2 || winners == held) continue;
    const std::vector pair{known.add({.members = held}), known.add({.members = winners})};
    if (work.combinations.empty() ||
        !std::equal(pair.begin(), pair.end(), work.combinations.end() - 2))
      append(work.combinations, pair);
  }
  return known;
}

class KernelTuning {
 public:
  KernelTuning(OpenRun& open, Plan plan, std::vector<Pool*> pools, const Observer& observer)
      : open_(&open), plan_(std::move(plan)), pools_(std::move(pools)), observer_(&observer) {}

  void run() {
    TuningTask task = task_for(/*is_together=*/false);
    std::optional<Nanos> time_each = plan_.settings.tuning.value().search_time;
    if (time_each) *time_each = *time_each * std::ssize(pools_) / std::ssize(task.shapes);
    check_candidates(open_->results(), task.shapes, time_each, arms_, pools_, *observer_);
    adopt(with_tritons_picks(open_->results(), arms_, *pools_[0]));
    race(task_for(/*is_together=*/false));

    adopt(with_combinations(open_->results()));
    task = task_for(/*is_together=*/true);
    if (task.shapes.empty()) return;
    check_candidates(open_->results(), task.shapes, {}, arms_, pools_, *observer_);
    race(task);
  }

 private:
  void adopt(const Autotuning& known) {
    if (known == *plan_.autotuning()) return;
    plan_.settings.tuning.value().autotuning = known;
    plan_.grid = with_candidates(plan_.grid, known);
    open_->grow(plan_);
  }

  [[nodiscard]] TuningTask task_for(bool is_together) const {
    TuningTask task;
    const tuning::Space space{plan_};
    for (const tuning::Shape& shape : space.shapes()) {
      const autotune::Trial& trial = shape.trial.value();
      if (trial.launch.has_value() == is_together) continue;
      task.shapes.push_back(shape.index);
      if (is_together)
        task.required[shape.index] = {
            space.numbered(plan_.autotuning()->works[trial.work].combinations.back())};
    }
    return task;
  }

  void race(TuningTask task) {
    task.change = change_after_checks(open_->results(), arms_);
    run_tuning(open_->results(), task, pools_, *observer_);
  }

  OpenRun* open_;
  Plan plan_;
  std::vector<Pool*> pools_;
  const Observer* observer_;
  autotune::KernelArms arms_{plan_};
};

bool lacks_a_winner(const Results& results) {
  const tuning::Space space{results.header.plan};
  const tuning::Verdicts verdicts = judge(results, space);
  return fail_together(verdicts, results, space) ||
         std::ranges::any_of(space.shapes(), [&](const tuning::Shape& shape) {
           const auto own = std::ranges::find(verdicts.shapes, &shape, &tuning::Confirmed::shape);
           return shape.trial.value().launch && (own == verdicts.shapes.end() ||
                                                 !verdicts.winners[own - verdicts.shapes.begin()]);
         });
}

}  // namespace

int tune_kernels(PlannedRun& run, const RunOptions& options) {
  const fs::path output = directory_for(options, run.plan);
  {
    Autotuning known = known_in(output, run.plan, options.again);
    const auto pools = open_pools(run.plan, run.calls, 1, output, std::move(run.started));
    if (known.works.empty()) tell(run.plan.scenario + ": finding its kernels");
    run.plan = survey_kernels(run.plan, std::move(known), run.picks, *pools.at(0));
  }
  if (options.dry_run) return list_kernels(run.plan);
  OpenRun open{run, output, options};
  open.work([&](const std::vector<Pool*>& pools, const Observer& observer) {
    KernelTuning{open, run.plan, pools, observer}.run();
  });
  const bool failed = lacks_a_winner(open.results());
  open.finish([&](const Results& results) { print(report_of(results, output)); });
  return failed ? 1 : 0;
}

}  // namespace ksweep::cli
