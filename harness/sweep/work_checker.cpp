#include "harness/sweep/work_checker.h"

#include "harness/expression/distributions.h"
#include "harness/sweep/tuner.h"

namespace ksweep::autotune {
namespace {

/// However little time there is, the check goes on until so many have passed or voted.
constexpr std::ptrdiff_t least_candidates = 3;
/// So many sets of configurations vote on the company in which each kernel is checked.
constexpr std::size_t most_companies = 15;
constexpr std::size_t most_companies_in_haste = 5;

/// The baseline, and then the rest in an order that does not favour the start of the list.
std::vector<tuning::Candidate> order_at(const tuning::Shape& shape) {
  std::vector order{shape.baseline};
  for (const std::int64_t place : Random{shape.family}.permutation(shape.candidates.size()))
    add_once(order, shape.candidates[place]);
  return order;
}

}  // namespace

bool has_run(const Record& record) {
  return record.outcome == Outcome::ok || record.outcome == Outcome::wrong;
}

std::optional<tuning::Candidate> right_one(const Records& records, tuning::Candidate preferred) {
  const auto right =
      filter(keys_of(records), [&](auto one) { return tuning::may_win(records.at(one)); });
  if (right.empty()) return std::nullopt;
  return std::ranges::min(right, {}, [&](tuning::Candidate one) {
    return std::pair{one != preferred, records.at(one).timing.value().median_ns};
  });
}

WorkChecker::WorkChecker(const Terms& terms, CellRunner& runner, Shapes shapes)
    : terms_(terms),
      runner_(&runner),
      shapes_(std::move(shapes)),
      plan_(&terms.recorder->plan()),
      work_(&plan_->autotuning()->works.at(shapes_.at(0)->trial.value().work)) {}

Record WorkChecker::run_case(std::size_t index, const ArmChange& change) {
  return runner_->run_once({index}, settings_for(plan_->settings, checking), checking, change)
      .at(index);
}

void WorkChecker::enter(Arm& arm, Vote& vote, std::size_t number) {
  arm.job.request.examines = true;
  arm.check = [&vote, number](auto& request, auto& exchange, auto& options) {
    vote.examine(number, request, exchange, options);
    return Verdict{.findings = {finding("undecidable", "it awaits the other configurations")}};
  };
}

void WorkChecker::examine_references() {
  const auto keep = [this](auto& request, auto& exchange, auto& options) {
    Requests requests{exchange, options.limit};
    try {
      references_.push_back(examine_arm(requests, request, options));
      return Verdict{};
    } catch (const RequestFailed& failed) {  // The candidates then vote.
      return Verdict{.findings = {finding_for(failed.failure)}};
    }
  };
  for (const TimerCall& call : work_->references) {
    run_case(shapes_[0]->index + shapes_[0]->baseline, [&](Arm& arm) {
      terms_.arms->approach(arm, call);
      arm.job.request.examines = true;
      arm.check = keep;
    });
  }
}

// A kernel that is held at a wrong configuration can hide every fault of another, and that one's
// fault can hide its own. So the kernels first go through their configurations in step.
void WorkChecker::find_right_company() {
  const std::size_t count = std::min(
      terms_.time_each ? most_companies_in_haste : most_companies,
      std::ranges::max(map_each(shapes_, [](auto* one) { return one->candidates.size(); })));
  std::map<std::size_t, Held> companies;
  Vote vote{references_};
  for (std::size_t number = 0; number < count; ++number) {
    Held company;
    for (const tuning::Shape* const shape : shapes_) {
      const std::vector<std::int64_t>& offered =
          work_->launches.at(shape->trial.value().launch.value()).offered;
      company[*shape->trial->launch] =
          terms_.space->numbered(offered[number * offered.size() / count]);
    }
    const Record record = run_case(shapes_[0]->index + shapes_[0]->baseline, [&](Arm& arm) {
      terms_.arms->approach(arm);
      for (const auto& [launch, candidate] : company)
        arm.job.request.steering.value().pins.at(launch).configuration =
            terms_.space->values_of(candidate);
      enter(arm, vote, number);
    });
    if (record.outcome == Outcome::ok) companies[number] = std::move(company);
    if (record.outcome != Outcome::ok) vote.forget(number);
  }
  const auto right = std::ranges::find_if(companies, [&](const auto& entry) {
    const Verdict verdict = vote.verdict(entry.first);
    return verdict.checked && verdict.passed;
  });
  if (right != companies.end()) held_ = right->second;
}

Record WorkChecker::try_one(const tuning::Shape& shape, std::span<const tuning::Candidate> rest,
                            Vote& vote) {
  if (!std::exchange(has_begun_, true) && !work_->has_check) {
    examine_references();
    if (shapes_.size() > 1) find_right_company();
  }
  const auto values_of = [this](tuning::Candidate one) { return terms_.space->values_of(one); };
  const Record record = run_case(shape.index + rest[0], [&](Arm& arm) {
    terms_.arms->approach(arm);
    Steering& steering = arm.job.request.steering.value();
    steering.compilers = terms_.compilers;
    for (std::size_t launch = 0; launch < steering.pins.size(); ++launch) {
      Pin& pin = steering.pins[launch];
      if (pin.is_tuned && terms_.compilers > 0) pin.coming = map_each(rest.subspan(1), values_of);
      if (!pin.is_tuned && held_.contains(launch)) pin.configuration = values_of(held_.at(launch));
    }
    if (!work_->has_check) enter(arm, vote, rest[0]);
  });
  terms_.recorder->commit(shape.index + rest[0], record);
  if (record.outcome != Outcome::ok) vote.forget(rest[0]);
  return record;
}

Records WorkChecker::known_at(const tuning::Shape& shape) const {
  Records known;
  for (const tuning::Candidate one : shape.candidates) {
    for (Record& record : terms_.recorder->records_of(shape.index + one)) {
      if (record.turn() == checking) known[one] = std::move(record);
    }
  }
  return known;
}

bool WorkChecker::has_time(const Records& known) const {
  Nanos spent{};
  std::ptrdiff_t passed = 0;
  for (const auto& [candidate, record] : known) {
    spent += record.wall;
    passed += record.outcome == Outcome::ok ? 1 : 0;
  }
  return passed < least_candidates || !terms_.time_each || spent < *terms_.time_each;
}

Records WorkChecker::check(const tuning::Shape& shape, bool again) {
  Records known = known_at(shape);
  const bool has_newcomers = known.size() < shape.candidates.size() && has_time(known);
  const bool lacks_verdicts = std::ranges::any_of(known, [](const auto& entry) {
    return has_run(entry.second) && !verdict_of_partners(entry.second);
  });
  // The answers of an earlier command's vote are gone.
  again = again || (!work_->has_check && (has_newcomers || lacks_verdicts));
  const auto due = filter(order_at(shape), [&](tuning::Candidate one) {
    return !known.contains(one) || (again && has_run(known.at(one)));
  });
  Vote vote{references_};
  Records made;
  for (std::size_t i = 0; i < due.size(); ++i) {
    if (!known.contains(due[i]) && !has_time(known)) continue;
    made[due[i]] = try_one(shape, std::span{due}.subspan(i), vote);
    known.try_emplace(due[i], made[due[i]]);
  }
  for (auto& [candidate, record] : made) {
    if (!work_->has_check && record.outcome == Outcome::ok)
      replace_verdict(record, vote.verdict(candidate));
  }
  return made;
}

void WorkChecker::run() {
  std::map<const tuning::Shape*, Records> checked;
  for (const tuning::Shape* const shape : shapes_) checked[shape] = check(*shape, /*again=*/false);
  // A kernel that was held at a wrong configuration has spoiled the others' answers.
  std::set<const tuning::Shape*> mended;
  for (const tuning::Shape* const shape : shapes_.size() > 1 ? shapes_ : Shapes{}) {
    const std::size_t launch = shape->trial.value().launch.value();
    const tuning::Candidate held = value_or(held_, launch, shape->baseline);
    held_[launch] = right_one(checked[shape], held).value_or(held);
    if (held_[launch] != held && checked[shape].contains(held)) mended.insert(shape);
  }
  for (const tuning::Shape* const shape : shapes_) {
    if (mended.size() > mended.count(shape)) checked[shape] = check(*shape, /*again=*/true);
  }
  // Only now, so that a run which is interrupted earlier votes again.
  for (const tuning::Shape* const shape : work_->has_check ? Shapes{} : shapes_) {
    for (auto& [candidate, record] : checked[shape]) {
      if (has_run(record)) terms_.recorder->commit(shape->index + candidate, std::move(record));
    }
  }
}

}  // namespace ksweep::autotune
