#include "harness/sweep/script_runner.h"

#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/report/trace_report.h"
#include "harness/sweep/explain.h"
#include "harness/sweep/group_runner.h"
#include "harness/sweep/run_cases.h"
#include "harness/sweep/runners.h"

namespace ksweep {
namespace {

using Entry = ScriptCursor::Entry;

Nanos now() { return std::chrono::system_clock::now().time_since_epoch(); }

Record failed_set_up(const protocol::Failure& failure) {
  return {.outcome = failure.outcome,
          .stage = failure.outcome == Outcome::skipped ? "" : set_up_stage,
          .evidence = failure.evidence};
}

std::string choose_leader(const Definition& definition, const Pool& pool) {
  if (definition.against && !pool.environments().contains(new_environment))
    throw InputError(pool.refusals().at(new_environment));
  if (definition.against) return new_environment;
  return filter(definition.environment_names(),
                [&](const std::string& name) { return pool.environments().contains(name); })
      .at(0);
}

}  // namespace

ScriptRunner::ScriptRunner(Results& known, ScriptLog& log, Itinerary& itinerary, Pool& pool,
                           const Observer& observer, NoteSink note_sink)
    : known_(&known),
      settings_(&known.header.plan.settings),
      log_(&log),
      itinerary_(&itinerary),
      pool_(&pool),
      observer_(&observer),
      note_sink_(std::move(note_sink)),
      environments_(known.header.plan.definition.environment_names()),
      leader_(choose_leader(known.header.plan.definition, pool)),
      check_(itinerary, known.header.plan.definition.references),
      noted_(log.listing()) {}

ScriptOutput ScriptRunner::run() {
  ScriptOutput first = run_first_pass();
  cursor(leader_).begin(Entry::sought);
  reunite_partners();
  update_verdicts(/*all=*/true);
  run_replicates();
  const bool is_stale = is_output_stale_ || (settings_->replicates > 1 && !calls_.empty());
  ScriptOutput last = is_stale ? run_last_pass() : first;
  for (const std::string& warning : first.warnings) add_once(last.warnings, warning);
  if (!last.spared_files.empty() && itinerary_->has_picks()) {
    last.warnings.push_back("the script did not write " +
                            first_line(join(last.spared_files, ", "), 200) +
                            ", since -a leaves cases out; a run without -a writes its files");
  }
  if (!first.failure.empty()) last.failure = first.failure;
  note(/*has_ended=*/first.failure.empty());
  return last;
}

ScriptCursor& ScriptRunner::cursor(const std::string& environment) {
  return cursors_
      .try_emplace(environment, pool_->worker(environment), *log_, environment, *settings_)
      .first->second;
}

ScriptOutput ScriptRunner::run_first_pass() {
  observer_->begin(
      {.title = settings_->replicates > 1 ? pass_title("replicate", 0, *settings_) : "",
       .is_open = true});
  pool_->begin({});
  ScriptCursor& leader = cursor(leader_);
  leader.begin(Entry::picked, itinerary_,
               /*writes_files=*/settings_->replicates == 1 && !itinerary_->has_picks());
  Arrival arrival = leader.next();
  for (; !arrival.is_end(); arrival = leader.next()) visit(arrival);
  ScriptOutput output = leader.finish();
  if (output.failure.empty()) itinerary_->end();
  return output;
}

void ScriptRunner::visit(const Arrival& arrival) {
  const TimerCall& call = arrival.call;
  const ScriptCase own{call, leader_};
  if (!arrival.is_timer() && !arrival.failure) {
    // A failure at the end of this point was dropped to be retried, and has not happened again.
    if (const auto dropped = log_->records().find(own);
        dropped != log_->records().end() && dropped->second.empty())
      commit(own, {}, 0);
    return;
  }
  has_met_a_timer_ = true;
  if (!itinerary_->is_picked(call.site, call.number)) return;
  add_once(calls_, call);
  if (arrival.failure && is_due(own, 0)) commit(own, failed_set_up(*arrival.failure), 0);
  time(call, 0);
}

void ScriptRunner::reunite_partners() {
  for (const ScriptCase& one : check_.cases_to_reunite(*log_)) {
    if (!cursor(one.second).seek(one.first).failure) check_untimed(arm_for(one, 0), *settings_);
  }
}

void ScriptRunner::run_replicates() {
  const std::vector<std::int64_t> points = decision_points(*settings_);
  std::vector<TimerCall> calls = calls_;
  for (std::int64_t replicate = 1; replicate < points.back() && !calls.empty(); ++replicate) {
    if (contains(points, replicate)) {
      const Results results = log_->results(known_->header);
      const bool has_pairs = results.grid().find(settings_->compare) != nullptr;
      const auto open =
          map_each(has_pairs ? undecided_cases(results, replicate) : std::set<std::size_t>{},
                   [&](std::size_t index) { return results.at(index).timer_call; });
      std::erase_if(calls, [&](const TimerCall& call) { return !contains(open, call); });
    }
    Pass pass{{.replicate = replicate}, pass_title("replicate", replicate, *settings_)};
    for (const TimerCall& call : calls) {
      for (const std::string& environment : environments_)
        pass.cases += is_due({call, environment}, replicate) ? 1 : 0;
    }
    observer_->begin(pass);
    pool_->begin(pass.turn);
    for (const TimerCall& call : calls) time(call, replicate);
  }
}

ScriptOutput ScriptRunner::run_last_pass() {
  pool_->stop();
  ScriptCursor& leader = cursor(leader_);
  leader.begin(Entry::recorded, nullptr, /*writes_files=*/!itinerary_->has_picks());
  while (!leader.next().is_end()) {
  }
  return leader.finish();
}

Case ScriptRunner::point_of(const ScriptCase& one) const {
  Case point = itinerary_->labels(one.first);
  if (!one.second.empty()) point.emplace_back("env", one.second);
  return point;
}

bool ScriptRunner::has_failed(const ScriptCase& one) const {
  return std::ranges::any_of(log_->replicates_of(one.first, one.second),
                             [](const auto& entry) { return entry.second.outcome != Outcome::ok; });
}

bool ScriptRunner::is_due(const ScriptCase& one, std::int64_t replicate) const {
  return !has_failed(one) && !log_->replicates_of(one.first, one.second).contains(replicate);
}

Arm ScriptRunner::arm_for(const ScriptCase& one, std::int64_t replicate) {
  Arm arm = cursor(one.second).arm_for(one.first, point_of(one));
  // A later replicate may lack the partners, so it takes over the first one's verdict.
  const ScriptLog::Replicates& known = log_->replicates_of(one.first, one.second);
  const auto first = known.empty() ? std::nullopt : verdict_of_partners(known.begin()->second);
  if (replicate == 0) {
    arm.job.request.examines = true;
    arm.check = check_.check_for(one);
  } else {
    arm.check = [first](auto&&... /*unused*/) { return first.value_or(Verdict{}); };
  }
  return arm;
}

void ScriptRunner::time(const TimerCall& call, std::int64_t replicate) {
  std::vector<ScriptCase> group =
      map_each(environments_, [&](const std::string& name) { return ScriptCase{call, name}; });
  if (std::ranges::none_of(group, [&](const ScriptCase& one) { return is_due(one, replicate); }))
    return;
  // Those that have this replicate are timed again, to take turns with the others.
  std::erase_if(group, [&](const ScriptCase& one) {
    if (has_failed(one)) return true;
    std::optional<Record> failure = refusal_for(point_of(one), *pool_);
    if (const auto on_the_way = failure ? std::nullopt : cursor(one.second).seek(call).failure)
      failure = failed_set_up(*on_the_way);
    if (failure) commit(one, *failure, replicate);
    return failure.has_value();
  });
  if (group.empty()) return;
  const std::vector<Arm> arms =
      map_each(group, [&](const ScriptCase& one) { return arm_for(one, replicate); });
  const std::vector<bool> were_used =
      map_each(group, [&](const ScriptCase& one) { return cursor(one.second).is_used(); });
  std::vector<Record> records =
      run_cases(arms, *settings_, {.method = cursor(group.back().second).method()},
                pool_->monitor(), (calls_.size() << 16U) + replicate);
  for (std::size_t i = 0; i < group.size(); ++i) {
    Record& record = records[i];
    const bool is_crowded = group.size() > 1 && record.outcome == Outcome::oom;
    if (is_crowded ||
        (were_used[i] && (record.outcome == Outcome::crash || record.outcome == Outcome::oom)))
      record = confirm(group[i], std::move(record), replicate, is_crowded);
    if (record.timing) cursor(group[i].second).mark_used();
    timed_.insert(group[i]);
    if (settings_->trace && replicate == 0 && record.outcome == Outcome::ok)
      add_trace_to(record, group[i]);
    commit(group[i], std::move(record), replicate);
  }
  update_verdicts(/*all=*/false);
  if (settings_->isolate) pool_->stop();
}

Record ScriptRunner::confirm(const ScriptCase& one, Record record, std::int64_t replicate,
                             bool has_company) {
  ScriptCursor& own = cursor(one.second);
  if (record.outcome == Outcome::oom) pool_->stop();
  try {
    if (own.seek(one.first).failure) return record;
  } catch (const InputError&) {  // The script has taken another path.
    commit(one, std::move(record), replicate);
    throw;
  }
  const Arm arm = arm_for(one, replicate);
  return after_failure(
      run_cases({arm}, *settings_, {.method = own.method()}, pool_->monitor()).at(0), record,
      has_company);
}

void ScriptRunner::add_trace_to(Record& record, const ScriptCase& one) {
  add_trace(
      record, trace_case(*settings_, *pool_, one.second, [&](Worker& worker) {
        ScriptCursor& tracer =
            tracers_.try_emplace(one.second, worker, *log_, one.second, *settings_).first->second;
        return tracer.arm_for(one.first, record.point).job;
      }));
}

void ScriptRunner::update_verdicts(bool all) {
  for (const auto& [one, verdict] : check_.take_verdicts(all)) {
    for (auto [replicate, record] :
         ScriptLog::Replicates{log_->replicates_of(one.first, one.second)}) {
      const Outcome before = record.outcome;
      // An earlier command's partner, which showed the case to be right, may not have come again.
      const bool loses_proof = record.checked && !verdict.checked && !timed_.contains(one);
      if (!verdict_of_partners(record) || !record.stage.empty() || loses_proof ||
          !replace_verdict(record, verdict))
        continue;
      is_output_stale_ = is_output_stale_ || record.outcome != before;
      commit(one, std::move(record), replicate);
    }
  }
}

std::vector<Source> ScriptRunner::new_among(std::vector<Source> sources) {
  require_same_code(*known_, sources);
  std::erase_if(sources,
                [this](const Source& one) { return !known_->sources.emplace(one, 0).second; });
  return sources;
}

void ScriptRunner::commit(const ScriptCase& one, Record record, std::int64_t replicate) {
  note(/*has_ended=*/false);
  // A GPU that takes no new worker was lost, which is not the fault of the case that met it.
  if (pool_->is_gpu() && record.outcome != Outcome::ok && cursors_.contains(one.second))
    cursor(one.second).worker().ensure_started();
  record.point = point_of(one);
  record.timer_call = one.first;
  record.replicate = replicate;
  record.device = pool_->device();
  record.sources = new_among(pool_->take_sources());
  record.ended = now();
  record.revision = known_->header.revision;
  const bool replaces = record.outcome == Outcome::pending ||
                        log_->replicates_of(one.first, one.second).contains(replicate);
  log_->add(record);
  observer_->record(record, replaces);
}

void ScriptRunner::note(bool has_ended) {
  const Listing& listing = itinerary_->listing();
  ScriptNote news{.listing = {.arm_axis = listing.arm_axis, .is_whole = listing.is_whole},
                  .has_ended = has_ended,
                  .written = now()};
  for (const auto& [key, site] : listing.sites) {
    if (const auto known = noted_.sites.find(key);
        known == noted_.sites.end() || known->second != site)
      news.listing.sites[key] = noted_.sites[key] = site;
  }
  if (has_ended) news.sources = new_among(pool_->take_sources());
  if (std::exchange(noted_end_, has_ended) == has_ended && news.listing.sites.empty()) return;
  note_sink_(news);
  log_->add(std::move(news));
}

}  // namespace ksweep
