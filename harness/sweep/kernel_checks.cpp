#include "harness/sweep/kernel_checks.h"

#include "harness/checking/vote.h"
#include "harness/core/cores.h"
#include "harness/expression/distributions.h"
#include "harness/sweep/run_cases.h"
#include "harness/sweep/runners.h"
#include "harness/sweep/tuner.h"

namespace ksweep::autotune {
namespace {

using tuning::Shape;
using Shapes = std::vector<const Shape*>;
using Records = std::map<tuning::Candidate, Record>;

constexpr Turn checking{TuningStage::check};
/// However little time there is, the check goes on until so many have passed or voted.
constexpr std::ptrdiff_t least_candidates = 3;
constexpr std::int64_t most_compilers = 16;

std::optional<Record> check_among(const std::vector<Record>& records) {
  const auto found = std::ranges::find(records, checking, &Record::turn);
  return found == records.end() ? std::nullopt : std::optional{*found};
}

Records checks_at(const Results& results, const Shape& shape) {
  Records found;
  for (const tuning::Candidate candidate : shape.candidates) {
    for (const Record* const record : results.replicates_of(shape.index + candidate)) {
      if (record->turn() == checking) found[candidate] = *record;
    }
  }
  return found;
}

bool has_run(const Record& record) {
  return record.outcome == Outcome::ok || record.outcome == Outcome::wrong;
}

/// `preferred` if that may win, or else the fastest that may. Empty if none may.
std::optional<tuning::Candidate> right_one(const Records& records, tuning::Candidate preferred) {
  const auto right =
      filter(keys_of(records), [&](auto one) { return tuning::may_win(records.at(one)); });
  if (right.empty()) return std::nullopt;
  return std::ranges::min(right, {}, [&](tuning::Candidate one) {
    return std::pair{one != preferred, records.at(one).timing.value().median_ns};
  });
}

std::vector<Shapes> by_work(const Shapes& shapes) {
  return group_by(shapes, [](const Shape* one) { return one->trial.value().work; });
}

/// Checks the launches of one work, on one pool.
class WorkChecker {
 public:
  struct Terms {
    const tuning::Space* space;
    Recorder* recorder;
    KernelArms* arms;
    std::optional<Nanos> time_each;
    std::int64_t compilers;
  };

  WorkChecker(const Terms& terms, CellRunner& runner, Shapes shapes)
      : terms_(terms),
        runner_(&runner),
        shapes_(std::move(shapes)),
        plan_(&terms.recorder->plan()),
        work_(&plan_->autotuning()->works.at(shapes_.at(0)->trial.value().work)) {}

  void run() {
    std::map<const Shape*, Records> checked;
    for (const Shape* const shape : shapes_) checked[shape] = check(*shape, /*again=*/false);
    // A kernel that was held at a wrong configuration has spoiled the others' answers.
    for (const Shape* const shape : shapes_) {
      const tuning::Candidate right =
          right_one(checked[shape], shape->baseline).value_or(shape->baseline);
      if (right != shape->baseline && shape->trial.value().launch)
        held_[*shape->trial->launch] = right;
    }
    for (const Shape* const shape : shapes_) {
      if (held_.size() > held_.count(shape->trial.value().launch.value_or(0)))
        checked[shape] = check(*shape, /*again=*/true);
    }
    // Only now, so that a run which is interrupted earlier votes again.
    for (auto& [shape, records] : checked) {
      for (auto& [candidate, record] : records) {
        if (!work_->has_check && has_run(record))
          terms_.recorder->commit(shape->index + candidate, std::move(record));
      }
    }
  }

 private:
  /// The baseline, and then the rest in an order that does not favour the start of the list.
  [[nodiscard]] static std::vector<tuning::Candidate> order_at(const Shape& shape) {
    std::vector order{shape.baseline};
    for (const std::int64_t place : Random{shape.family}.permutation(shape.candidates.size()))
      add_once(order, shape.candidates[place]);
    return order;
  }

  Record try_one(const Shape& shape, std::span<const tuning::Candidate> rest, Vote& vote) {
    const ArmChange change = [&](Arm& arm) {
      terms_.arms->approach(arm);
      Steering& steering = arm.job.request.steering.value();
      for (const auto& [launch, candidate] : held_) {
        if (Pin& pin = steering.pins.at(launch); !pin.is_tuned)
          pin.configuration = terms_.space->values_of(candidate);
      }
      if (const std::optional<std::size_t>& launch = shape.trial.value().launch;
          launch && terms_.compilers > 0) {
        steering.compilers = terms_.compilers;
        steering.pins.at(*launch).coming =
            map_each(rest.subspan(1), [this](auto one) { return terms_.space->values_of(one); });
      }
      if (work_->has_check) return;
      arm.job.request.examines = true;
      arm.check = [&](auto& request, auto& exchange, auto& options) {
        vote.examine(rest[0], request, exchange, options);
        return Verdict{.findings = {finding("undecidable", "it awaits the other configurations")}};
      };
    };
    const std::size_t index = shape.index + rest[0];
    const Record record =
        runner_->run_once({index}, settings_for(plan_->settings, checking), checking, change)
            .at(index);
    terms_.recorder->commit(index, record);
    if (record.outcome != Outcome::ok) vote.forget(rest[0]);
    return record;
  }

  /// Gives the records that it made.
  Records check(const Shape& shape, bool again) {
    const std::vector<tuning::Candidate> order = order_at(shape);
    Records known;
    Nanos spent{};
    for (const tuning::Candidate one : order) {
      if (const auto record = check_among(terms_.recorder->records_of(shape.index + one)))
        spent += (known[one] = *record).wall;
    }
    const auto has_time = [&] {
      const auto is_ok = [](const auto& entry) { return entry.second.outcome == Outcome::ok; };
      return std::ranges::count_if(known, is_ok) < least_candidates || !terms_.time_each ||
             spent < *terms_.time_each;
    };
    const bool has_newcomers = known.size() < order.size() && has_time();
    const bool lacks_verdicts = std::ranges::any_of(known, [](const auto& entry) {
      return has_run(entry.second) && !verdict_of_partners(entry.second);
    });
    // The answers of an earlier command's vote are gone.
    again = again || (!work_->has_check && (has_newcomers || lacks_verdicts));
    const auto due = filter(order, [&](tuning::Candidate one) {
      return !known.contains(one) || (again && has_run(known.at(one)));
    });
    Vote vote;
    Records made;
    for (std::size_t i = 0; i < due.size(); ++i) {
      const bool is_new = !known.contains(due[i]);
      if (is_new && !has_time()) continue;
      known[due[i]] = made[due[i]] = try_one(shape, std::span{due}.subspan(i), vote);
      spent += is_new ? made[due[i]].wall : Nanos{};
    }
    for (auto& [candidate, record] : made) {
      if (!work_->has_check && record.outcome == Outcome::ok)
        replace_verdict(record, vote.verdict(candidate));
    }
    return made;
  }

  Terms terms_;
  CellRunner* runner_;
  Shapes shapes_;
  const Plan* plan_;
  const Work* work_;
  std::map<std::size_t, tuning::Candidate> held_;  ///< By launch, in place of the plan's.
};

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
