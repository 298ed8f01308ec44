#include "harness/sweep/kernel_checks.h"

#include "harness/core/cores.h"
#include "harness/sweep/run_cases.h"
#include "harness/sweep/runners.h"
#include "harness/sweep/tuner.h"
#include "harness/sweep/work_checker.h"

namespace ksweep::autotune {
namespace {

using tuning::Shape;

constexpr std::int64_t most_compilers = 16;

Records checks_at(const Results& results, const Shape& shape) {
  Records found;
  for (const tuning::Candidate candidate : shape.candidates) {
    for (const Record* const record : results.replicates_of(shape.index + candidate)) {
      if (record->turn() == checking) found[candidate] = *record;
    }
  }
  return found;
}

std::vector<Shapes> by_work(const Shapes& shapes) {
  return group_by(shapes, [](const Shape* one) { return one->trial.value().work; });
}

/// The picks of those of a work's launches that have none yet.
void ask_triton(Autotuning& known, const Shapes& shapes, const Results& results,
                const tuning::Space& space, KernelArms& arms, Pool& pool) {
  const Work& work = known.works.at(shapes[0]->trial.value().work);
  Steering steering = known.steering(work, map_each(work.launches, &Launch::held));
  std::int64_t searched = 0;
  for (const Shape* const shape : shapes) {
    for (const auto& [candidate, record] : checks_at(results, *shape)) {
      if (known.kernel_keys.at(shape->family).pick || !has_run(record)) continue;
      steering.pins.at(shape->trial.value().launch.value())
          .searched.push_back(space.values_of(candidate));
      ++searched;
    }
  }
  if (searched == 0) return;
  SightingLog log;
  steering.log = log.path();
  const Case point = space.grid().at(shapes[0]->index + shapes[0]->baseline);
  Arm arm{&pool.worker(environment_of(point)), JobMaker{results.header.plan}.make(point)};
  arms.approach(arm);
  arm.job.request.steering = steering;
  Settings settings = settings_for(results.header.plan.settings, {TuningStage::race});
  settings.timeout *= searched + 1;
  run_cases({arm}, settings);
  for (const Sighting& one : log.take()) {
    if (one.event == Sighting::Event::picked)
      known.kernel_keys.at(known.add(one)).pick = known.add(Candidate{one.configuration});
  }
}

}  // namespace

void check_candidates(Results& results, const std::vector<std::size_t>& shapes,
                      std::optional<Nanos> time_each, KernelArms& arms,
                      const std::vector<Pool*>& pools, const Observer& observer) {
  const tuning::Space space{results.header.plan};
  const std::vector<Shapes> works =
      by_work(filter(map_each(space.shapes(), [](const Shape& one) { return &one; }),
                     [&](const Shape* one) { return contains(shapes, one->index); }));
  const std::vector<Cell> cells = map_each(works, [](const Shapes& own) {
    Cell cases;
    for (const Shape* const shape : own)
      append(cases, map_each(shape->candidates, [&](auto one) { return shape->index + one; }));
    return cases;
  });
  // No time of this stage counts, so the compilers disturb none. They end with their workers.
  const std::int64_t spare = (std::ssize(allowed_cores()) / std::ssize(pools)) - 1;
  Runners runners{results, pools, observer};
  const WorkChecker::Terms terms{&space, &runners.recorder(), &arms, time_each,
                                 pools[0]->is_gpu() ? std::min(spare, most_compilers) : 0};
  runners.run_pass({checking, "check"}, cells, [&](CellRunner& runner, std::size_t place) {
    WorkChecker{terms, runner, works[place]}.run();
  });
  results.merge();
}

Autotuning with_tritons_picks(const Results& results, KernelArms& arms, Pool& pool) {
  Autotuning known = *results.header.plan.autotuning();
  const tuning::Space space{results.header.plan};
  const Shapes launches =
      filter(map_each(space.shapes(), [](const Shape& one) { return &one; }),
             [](const Shape* one) { return one->trial.value().launch.has_value(); });
  const auto hold = [&](const Shape* shape) {
    const Trial& trial = shape->trial.value();
    const std::int64_t pick = known.kernel_keys.at(shape->family).pick.value_or(trial.candidate);
    if (const auto right = right_one(checks_at(results, *shape), space.numbered(pick)))
      known.works[trial.work].launches.at(trial.launch.value()).held = space.number_of(*right);
  };
  for (const Shapes& shapes : by_work(launches)) {
    std::ranges::for_each(shapes, hold);
    ask_triton(known, shapes, results, space, arms, pool);
    std::ranges::for_each(shapes, hold);
  }
  pool.stop();
  return known;
}

ArmChange change_after_checks(const Results& results, KernelArms& arms) {
  std::map<Case, Verdict> verdicts;
  for (const auto& [index, record] : results.records) {
    for (const Record* const one : results.replicates_of(index)) {
      if (const auto verdict = one->turn() == checking ? verdict_of_partners(*one) : std::nullopt)
        verdicts[record.point] = *verdict;
    }
  }
  return [verdicts = std::move(verdicts), &arms](Arm& arm) {
    arms.approach(arm);
    if (const auto found = verdicts.find(arm.job.point); found != verdicts.end())
      arm.check = [verdict = found->second](auto&&... /*unused*/) { return verdict; };
  };
}

}  // namespace ksweep::autotune
