#include "harness/sweep/tuner.h"

#include <ranges>

#include "harness/cases/settings.h"
#include "harness/core/ranges.h"
#include "harness/sweep/runners.h"
#include "harness/tuning/finalists.h"

namespace ksweep {
namespace {

using namespace tuning;

class Tuner {
 public:
  Tuner(Results& results, const TuningTask& task, const std::vector<Pool*>& pools,
        const Observer& observer)
      : results_(&results),
        task_(&task),
        pools_(std::min(pools.size(), std::max<std::size_t>(task.shapes.size(), 1))),
        space_(results.header.plan),
        runners_(results, pools, observer) {
    const std::set<std::size_t> wanted{task.shapes.begin(), task.shapes.end()};
    for (const Shape& shape : space_.shapes()) {
      if (wanted.contains(shape.index)) shapes_.push_back(&shape);
    }
    standings_.resize(shapes_.size());
    finalists_.resize(shapes_.size());
  }

  void run() {
    // A finalist that fails in its confirmation gives way to the next.
    do {
      race_all();
      select_finalists();
    } while (!confirm_all());
  }

 private:
  [[nodiscard]] const Settings& settings() const { return results_->header.plan.settings; }

  /// False if any of them failed.
  bool run_together(CellRunner& runner, const Shape& shape,
                    const std::vector<Candidate>& candidates, Turn turn) {
    const Nanos start = task_->now();
    bool all_ok = true;
    for (auto& [index, record] :
         runner.run_once(map_each(candidates, [&](Candidate one) { return shape.index + one; }),
                         settings_for(settings(), turn), turn, task_->change)) {
      if (candidates.size() == 1) record.wall = std::max(record.wall, task_->now() - start);
      all_ok = all_ok && record.outcome == Outcome::ok;
      runners_.recorder().commit(index, std::move(record));
    }
    return all_ok;
  }

  Race race(CellRunner& runner, std::size_t place, const std::vector<Candidate>& hints) {
    const Shape& shape = *shapes_[place];
    Race race{space_,
              shape,
              {[this, &shape](Candidate one) {
                 return runners_.recorder().records_of(shape.index + one);
               },
               [this, &shape, &runner](Candidate one, Turn turn) {
                 run_together(runner, shape, {one}, turn);
               }},
              task_->time_each};
    race.run(hints);
    const std::scoped_lock lock{mutex_};
    standings_[place] = race.standings();
    return race;
  }

  [[nodiscard]] std::vector<Candidate> required_at(std::size_t place) const {
    return value_or(task_->required, shapes_[place]->index);
  }

  /// The best few at each of the nearest shapes that have been raced.
  std::vector<Candidate> hints_for(std::size_t place) {
    const std::scoped_lock lock{mutex_};
    std::multimap<double, std::size_t> raced;
    for (std::size_t other = 0; task_->time_each && other < shapes_.size(); ++other) {
      if (!standings_[other].empty())
        raced.emplace(space_.distance(*shapes_[place], *shapes_[other]), other);
    }
    std::vector<Candidate> hints = required_at(place);
    for (const auto& [distance, other] : raced | std::views::take(3)) {
      for (const Standing& standing : standings_[other] | std::views::take(2))
        hints.push_back(standing.candidate);
    }
    return hints;
  }

  /// The cases of these candidates, for each shape.
  [[nodiscard]] std::vector<Cell> cells_of(std::vector<Cell> candidates) const {
    for (std::size_t place = 0; place < shapes_.size(); ++place) {
      for (Candidate& candidate : candidates[place]) candidate += shapes_[place]->index;
    }
    return candidates;
  }

  void race_all() {
    Pass pass{{TuningStage::race}, "race"};
    if (task_->time_each) pass.limit = *task_->time_each * shapes_.size() / pools_;
    runners_.run_pass(
        pass, cells_of(map_each(shapes_, &Shape::candidates)),
        [this](CellRunner& runner, std::size_t place) { race(runner, place, hints_for(place)); });
  }

  [[nodiscard]] std::map<std::size_t, AllStandings> standings_by_family() const {
    std::map<std::size_t, AllStandings> families;
    for (std::size_t place = 0; place < shapes_.size(); ++place)
      families[shapes_[place]->family].push_back(standings_[place]);
    return families;
  }

  /// A tie can only go to the simpler table if what wins elsewhere is confirmed here too.
  void select_finalists() {
    std::map<std::size_t, std::vector<Candidate>> popular;
    for (const auto& [family, standings] : standings_by_family())
      popular[family] = covering_candidates(standings);
    runners_.share(shapes_.size(), [&](CellRunner& runner, std::size_t place) {
      race(runner, place, popular.at(shapes_[place]->family));
    });
    std::map<std::size_t, std::optional<Candidate>> singles;
    for (const auto& [family, standings] : standings_by_family()) {
      popular[family] = covering_candidates(standings);
      singles[family] = task_->required.empty() ? best_single(standings) : std::nullopt;
    }
    runners_.share(shapes_.size(), [&](CellRunner& runner, std::size_t place) {
      const Shape& shape = *shapes_[place];
      Race own = race(runner, place, {});
      std::vector<Candidate> required = required_at(place);
      required.push_back(shape.baseline);
      if (const std::optional<Candidate>& single = singles.at(shape.family))
        required.push_back(*single);
      finalists_[place] = choose_finalists(own.standings(), popular.at(shape.family), required,
                                           [&own](Candidate one) { return own.may_win(one); });
    });
  }

  /// False if any finalist failed.
  bool confirm_replicate(std::int64_t number) {
    const Turn turn{TuningStage::confirmation, number};
    const Pass pass{turn, pass_title("confirmation", number, settings())};
    std::atomic all_ok = true;
    runners_.run_pass(pass, cells_of(finalists_), [&](CellRunner& runner, std::size_t place) {
      const Shape& shape = *shapes_[place];
      const auto is_timed = [&](Candidate one) {
        return runners_.recorder().find(shape.index + one, turn).has_value();
      };
      if (!std::ranges::all_of(finalists_[place], is_timed) &&
          !run_together(runner, shape, finalists_[place], turn))
        all_ok = false;
    });
    return all_ok;
  }

  /// It judges by so many replicates and no more, so that a resumed run decides as the first did.
  void keep_undecided(std::int64_t replicates) {
    results_->merge();
    const Verdicts verdicts = judge(*results_, space_, replicates);
    for (std::size_t i = 0; i < verdicts.shapes.size(); ++i) {
      const auto place = std::ranges::find(shapes_, verdicts.shapes[i].shape);
      if (place != shapes_.end())
        finalists_[place - shapes_.begin()] = undecided(verdicts, i, settings().effect);
    }
  }

  bool confirm_all() {
    for (std::int64_t number = 0; number < decision_points(settings()).back(); ++number) {
      if (contains(decision_points(settings()), number)) keep_undecided(number);
      if (!confirm_replicate(number)) return false;
    }
    return true;
  }

  Results* results_;
  const TuningTask* task_;
  std::size_t pools_;  ///< That can be busy at once.
  Space space_;
  Runners runners_;
  std::vector<const Shape*> shapes_;
  std::mutex mutex_;  ///< Of the standings, which other shapes' races read.
  AllStandings standings_;
  std::vector<std::vector<Candidate>> finalists_;
};

Plan with_sizes(Plan plan, const std::set<std::int64_t>& sizes) {
  Tuning& tuning = plan.settings.tuning.value();
  std::vector<Dimension> axes = plan.grid.dimensions();
  std::vector<Value>& values = std::ranges::find(axes, tuning.refine, &Dimension::name)->values;
  for (const Value size : sizes) {
    if (contains(values, size)) continue;
    values.push_back(size);
    tuning.added_sizes.push_back(size);
  }
  std::ranges::sort(values);
  plan.grid =
      Grid{std::move(axes), plan.grid.constraints(), plan.grid.exclusions(), plan.grid.draws()};
  return plan;
}

}  // namespace

Settings settings_for(Settings settings, Turn turn) {
  using enum TuningStage;
  const auto share_of_budget = [&](double share) {
    settings.budget = std::chrono::ceil<Nanos>(settings.budget * share);
  };
  if (turn.stage == confirmation) {
    settings.compare = settings.tuning->over.at(0);
    share_of_budget(0.4);
    return settings;
  }
  settings.samples.reset();
  settings.checks = turn.stage == check;
  const Round& round = turn.stage == race ? rounds.at(turn.replicate) : rounds.back();
  share_of_budget(turn.stage == settling ? settling_share : round.budget_share);
  return settings;
}

void run_tuning(Results& results, const TuningTask& task, const std::vector<Pool*>& pools,
                const Observer& observer) {
  Tuner{results, task, pools, observer}.run();
  results.merge();
}

Case line_through(const Plan& plan, std::size_t index) {
  const Tuning& tuning = plan.settings.tuning.value();
  return without(plan.grid.at(index), joined(tuning.over, {tuning.refine}));
}

std::optional<std::pair<Plan, TuningTask>> next_refinement(const Results& results,
                                                           const std::set<Case>& lines) {
  const Space space{results.header.plan};
  const Tuning& tuning = results.header.plan.settings.tuning.value();
  const Verdicts verdicts = judge(results, space);
  std::set<std::int64_t> sizes;
  std::map<Case, std::vector<Candidate>>
      wanted;  // Each new shape's first case, in the old numbers.
  for (const Crossover& crossover : verdicts.crossovers) {
    if (!lines.contains(
            line_through(results.header.plan, verdicts.shapes[crossover.below].shape->index)))
      continue;
    for (const auto& [low, high] : crossover.gaps) {
      const std::int64_t size =
          size_between(size_along(space, verdicts.shapes[low], tuning.refine),
                       size_along(space, verdicts.shapes[high], tuning.refine), tuning.resolution)
              .value_or(0);
      Case point = space.grid().at(verdicts.shapes[low].shape->index);
      std::ranges::find(point, tuning.refine, &Case::value_type::first)->second = size;
      // It has been tried, and has no winner.
      if (const auto index = space.grid().index_of(point);
          index && results.begun_shapes.contains(*index))
        continue;
      sizes.insert(size);
      append(wanted[point],
             {crossover.first, crossover.second, verdicts.best_single.value_or(crossover.first)});
    }
  }
  if (wanted.empty()) return std::nullopt;
  Plan plan = with_sizes(results.header.plan, sizes);
  TuningTask task;
  for (const auto& [point, candidates] : wanted) {
    const std::size_t shape = task.shapes.emplace_back(plan.grid.index_of(point).value());
    for (const Candidate candidate : candidates) {
      const std::size_t index = plan.grid.index_of(space.grid().at(candidate)).value();
      task.required[shape].push_back(index - plan.grid.first_along(tuning.over, index));
    }
  }
  return std::pair{std::move(plan), std::move(task)};
}

}  // namespace ksweep
