#include "harness/sweep/kernel_survey.h"

#include <fmt/format.h>

#include "harness/core/console.h"
#include "harness/core/text.h"
#include "harness/sweep/kernel_arms.h"
#include "harness/sweep/run_cases.h"

namespace ksweep::autotune {
namespace {

using Sightings = std::vector<Sighting>;
using enum Sighting::Event;

/// A failure outside any launch is seldom a configuration's doing, so few others are tried.
constexpr int most_guesses = 2;

class Surveyor {
 public:
  Surveyor(const Plan& plan, Autotuning known, Pool& pool)
      : plan_(&plan), pool_(&pool), settings_(plan.settings), known_(std::move(known)) {
    settings_.samples = 1;
    settings_.checks = !plan.definition.script;
  }

  Grid survey_scenario() {
    const JobMaker jobs{*plan_};
    for (const std::size_t index : plan_->grid.smallest_first()) {
      const Case point = plan_->grid.at(index);
      const Work work{.point = work_point(plan_->grid, point)};
      if (contains(known_.works, work.point, &Work::point)) continue;
      survey(work, to_text(point),
             [&] { return Arm{&pool_->worker(environment_of(point)), jobs.make(point)}; });
    }
    return plan_->grid;
  }

  Grid survey_script(const std::vector<AxisText>& picks) {
    Itinerary itinerary{picks};
    std::vector<TimerCall> calls;
    std::string failure;
    for (int guesses = 0;;) {
      const Sightings set_up = follow(itinerary, calls, failure);
      if (avoid_culprit(set_up)) continue;
      // The script may test its kernel's answer before it times that.
      if (failure.empty() || !calls.empty() || ++guesses > most_guesses || !avoid_all(set_up))
        break;
    }
    if (calls.empty() && !failure.empty())
      throw InputError("before any case, the script " + failure);
    if (!failure.empty())
      tell("warning: any later cases are missing, since the script " + first_line(failure, 2000));
    for (const std::string& warning :
         calls.empty() && picks.empty() ? std::vector<std::string>{} : itinerary.review_picks())
      tell("warning: " + warning);
    add_references(itinerary);
    return list_works(itinerary, calls);
  }

  [[nodiscard]] const Autotuning& known() const { return known_; }
  [[nodiscard]] const std::string& first_failure() const { return first_failure_; }

 private:
  [[nodiscard]] Steering steering() const {
    return {.avoided = known_.avoided, .log = log_.path()};
  }

  bool avoid(const Sighting& one) {
    std::vector<Case>& own = known_.avoided[one.digest];
    if (contains(own, one.configuration)) return false;
    own.push_back(one.configuration);
    return true;
  }

  /// Whether the worker ended in a launch, whose configuration it will not take again.
  bool avoid_culprit(const Sightings& seen) {
    return !seen.empty() && seen.back().event == begun && avoid(seen.back());
  }

  /// Moves every kernel on to its next configuration. False if none has another.
  bool avoid_all(const Sightings& seen) {
    return std::ranges::count_if(seen,
                                 [this](auto& one) { return one.event == ran && avoid(one); }) > 0;
  }

  void add_launches(Work& work, const Sightings& seen) {
    for (const Sighting& one : seen) {
      if (!one.is_timed) continue;
      const std::int64_t key = known_.add(one);
      if (!contains(work.launches, key, &Launch::kernel_key)) work.launches.push_back({key});
      Launch& launch = *std::ranges::find(work.launches, key, &Launch::kernel_key);
      for (const Case& values : one.offered)
        add_once(launch.offered, known_.add(Candidate{values}));
      launch.held = known_.add(Candidate{one.configuration});
    }
  }

  void survey(Work work, const std::string& name, const std::function<Arm()>& make_arm) {
    Avoided proven = known_.avoided;  // Without the guesses.
    Record record;
    Sightings seen;
    for (int guesses = 0;;) {
      Arm arm = make_arm();
      arm.job.request.steering = steering();
      log_.take();
      record = run_cases({arm}, settings_, {.method = Method::events}).at(0);
      seen = log_.take();
      if (avoid_culprit(seen)) {
        proven[seen.back().digest].push_back(seen.back().configuration);
        continue;
      }
      // While one kernel is tuned, the others must be right.
      const bool has_others =
          group_by(seen, [](auto& one) { return std::pair{one.digest, one.key}; }).size() > 1;
      const bool is_wrong = record.outcome == Outcome::wrong;
      if (record.outcome == Outcome::ok || (is_wrong ? !has_others : ++guesses > most_guesses) ||
          !avoid_all(seen))
        break;
    }
    if (record.outcome != Outcome::ok) known_.avoided = proven;
    work.has_check = settings_.checks && !has_no_check(record);
    add_launches(work, seen);
    if (record.outcome == Outcome::ok || !work.launches.empty()) {
      known_.works.push_back(std::move(work));
    } else if (record.outcome != Outcome::skipped) {
      report(name, to_text(record.outcome) + ": " + evidence_of(record));
    }
  }

  void report(const std::string& name, const std::string& evidence) {
    if (first_failure_.empty()) first_failure_ = evidence;
    tell(fmt::format("warning: {} is left out, after {}", label(name, 100),
                     first_line(evidence, 200)));
  }

  /// One pass through the script. It ends early if a launch outside any case kills the worker.
  Sightings follow(Itinerary& itinerary, std::vector<TimerCall>& calls, std::string& failure) {
    const ScriptLog no_times;
    ScriptCursor cursor{pool_->worker(plan_->definition.environment_names()[0]), no_times, "",
                        settings_};
    cursor.begin(ScriptCursor::Entry::picked, &itinerary);
    Sightings set_up;
    for (;;) {
      cursor.steer(steering());
      const Arrival arrival = cursor.next();
      const Sightings seen = log_.take();
      append(set_up, seen);
      failure = arrival.reached.failure;
      const TimerCall& call = arrival.call;
      if (arrival.is_end() ||
          (!seen.empty() && seen.back().event == begun &&
           !contains(known_.avoided[seen.back().digest], seen.back().configuration)))
        return set_up;
      if (arrival.failure) report(to_text(itinerary.labels(call)), arrival.failure->evidence);
      if (!arrival.is_timer() || !itinerary.is_picked(call.site, call.number)) continue;
      add_once(calls, call);
      if (contains(known_.works, call, &Work::call)) continue;
      survey({.call = call}, describe(itinerary.site(call.site)), [&] {
        cursor.steer(steering());
        return cursor.arm_for(call, {});
      });
      cursor.seek(call);  // Or a restart would bring the finished cases again.
      log_.take();
    }
  }

  void add_references(const Itinerary& itinerary) {
    const std::vector<std::string>& texts = plan_->definition.references;
    require_arms(itinerary.sites(), texts);
    for (Work& work : known_.works) {
      for (const std::string& key : itinerary.keys()) {
        const auto is_its_reference = [&](const std::string& text) {
          return stands_for(itinerary.site(key), text, itinerary.site(work.call.site));
        };
        if (key != work.call.site && itinerary.has_met(work.call.site) &&
            std::ranges::any_of(texts, is_its_reference))
          add_once(work.references, {key, work.call.number});
      }
    }
  }

  /// The picked timers that launch anything, listed under the axis `case`.
  Grid list_works(Itinerary& itinerary, const std::vector<TimerCall>& calls) {
    Draws listed{.axis = "case"};
    for (const std::string& key : itinerary.keys()) {
      for (const std::string& name : keys_of(itinerary.labels({key})))
        add_once(listed.columns, name);
    }
    if (std::ranges::any_of(known_.works, [](const Work& one) { return one.call.number > 1; }))
      listed.columns.emplace_back(call_axis);
    std::vector<Dimension> axes{{.name = listed.axis}};
    for (const TimerCall& call : calls) {
      const auto work = std::ranges::find(known_.works, call, &Work::call);
      if (work == known_.works.end()) continue;
      const Case labels = joined(itinerary.labels({call.site}), {{call_axis, call.number}});
      work->point = map_each(listed.columns, [&](const std::string& name) {
        const Value* const value = find_value(labels, name);
        return std::pair{name, value == nullptr ? Value{""} : *value};
      });
      if (!work->launches.empty()) {
        axes[0].values.emplace_back(std::ssize(listed.rows));
        listed.rows.push_back(map_each(work->point, &Case::value_type::second));
      }
      std::ranges::sort(work->point);
    }
    return Grid{std::move(axes), {}, {}, std::move(listed)};
  }

  const Plan* plan_;
  Pool* pool_;
  Settings settings_;
  Autotuning known_;
  SightingLog log_;
  std::string first_failure_;
};

}  // namespace

Plan survey_kernels(const Plan& plan, Autotuning known, const std::vector<AxisText>& picks,
                    Pool& pool) {
  Surveyor surveyor{plan, std::move(known), pool};
  const Grid works =
      plan.definition.script ? surveyor.survey_script(picks) : surveyor.survey_scenario();
  Plan whole = plan;
  whole.settings.tuning.value().autotuning = surveyor.known();
  if (!surveyor.known().candidates.empty()) {
    whole.grid = with_candidates(works, surveyor.known());
    if (!whole.grid.by_shape().empty()) return whole;
  }
  if (!surveyor.first_failure().empty())
    throw InputError("there is nothing to tune, since the work fails: " + surveyor.first_failure());
  throw InputError(
      "--over autotune has nothing to tune: no timed call launches a @triton.autotune kernel with "
      "two or more configurations. A launch inside torch.compile is not seen, so time the work "
      "without that");
}

}  // namespace ksweep::autotune
