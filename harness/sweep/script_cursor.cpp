#include "harness/sweep/script_cursor.h"

#include <fmt/format.h>

#include <ranges>

#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/sampling/stalls.h"

namespace ksweep {
namespace {

using Event = protocol::Reached::Event;

/// The first replicate's keeps the script on its path. The final one is that of the replicate in
/// the middle, whose median is the case's time.
const Measurement* timing_among(const ScriptLog::Replicates& replicates, bool is_final) {
  auto timings = map_each(replicates, [](const auto& entry) { return valid_timing(entry.second); });
  if (timings.empty()) return nullptr;
  if (!is_final) return timings[0];
  if (contains(timings, nullptr)) return nullptr;
  sort_by(timings, [](const Measurement* one) { return one->median_ns; });
  return timings[timings.size() / 2];
}

}  // namespace

ScriptCursor::ScriptCursor(Worker& worker, const ScriptLog& log, std::string environment,
                           const Settings& settings)
    : worker_(&worker), log_(&log), environment_(std::move(environment)), settings_(&settings) {}

void ScriptCursor::begin(Entry entry, Itinerary* itinerary, bool writes_files) {
  if (!worker_->is_fresh()) worker_->stop();
  entry_ = entry;
  itinerary_ = itinerary;
  writes_files_ = writes_files;
}

protocol::Advance ScriptCursor::start() {
  generation_ = worker_->generation();
  keys_ = {};
  met_.clear();
  errors_.clear();
  here_ = {};
  is_in_point_ = false;
  if (itinerary_ != nullptr) itinerary_->restart();
  return {.seed = settings_->seed,
          .output = output_.path(),
          .writes_files = writes_files_,
          .steering = steering_};
}

bool ScriptCursor::enters() {
  const std::string& site = here_.call.site;
  if (site == sought_ || entry_ == Entry::sought) return site == sought_;
  if (broken_.contains(site)) return false;
  bool has_result = false;
  for (auto entry = log_->records().lower_bound({{site, 0}, ""});
       entry != log_->records().end() && entry->first.first.site == site; ++entry) {
    for (const Record& record :
         log_->replicates_of(entry->first.first, environment_) | std::views::values) {
      if (record.stage == set_up_stage) return false;
      has_result = true;
    }
  }
  if (entry_ == Entry::recorded) return has_result;
  return itinerary_->is_picked(site) &&
         (entry_ == Entry::picked ||
          first_points_.try_emplace(line_of(itinerary_->site(site)), site).first->second == site);
}

protocol::Advance ScriptCursor::answer() {
  if (here_.reached.event == Event::point) {
    is_in_point_ = enters();
    return {.enters = is_in_point_};
  }
  const Measurement* const timing =
      here_.is_timer()
          ? timing_among(log_->replicates_of(here_.call, environment_), entry_ == Entry::recorded)
          : nullptr;
  if (timing == nullptr) return {};
  return {.samples_ns = without_interruptions(timing->samples_ns, timing->mean_ns),
          .iterations = timing->iterations};
}

std::optional<Arrival> ScriptCursor::arrive(protocol::Reached reached) {
  const Event event = reached.event;
  TimerCall call{here_.call.site, here_.call.number + 1};
  if (event == Event::point || (event == Event::timer && !is_in_point_)) {
    const Site site = with_free_names(std::move(reached.site));
    call = {keys_.next(site), event == Event::point ? 0 : 1};
    met_.insert(call.site);
    if (itinerary_ != nullptr) itinerary_->meet(call.site, site);
    threads_ = reached.threads;
  }
  is_in_point_ = is_in_point_ && event == Event::timer;
  here_ = {std::move(reached), std::move(call)};
  return event == Event::point ? std::nullopt : std::optional{here_};
}

std::optional<Arrival> ScriptCursor::survive(const protocol::Failure& failure, bool was_used) {
  if (std::exchange(is_in_point_, false)) {
    broken_.insert(here_.call.site);
    here_ = {{.event = Event::end_of_point}, {here_.call.site, here_.call.number + 1}, failure};
    return here_;
  }
  worker_->stop();
  const bool hung = failure.outcome == Outcome::timeout;
  // Finished cases are not called again, so the next pass shows whether they were the cause.
  if (was_used && !hung) {
    add_once(warnings_, "the script was started again, after it failed outside any timer: " +
                            first_line(failure.evidence, 200));
    return std::nullopt;
  }
  here_ = {
      {.failure = hung ? "ran past its time limit outside any timer; a longer --timeout raises that"
                       : "failed outside any timer: " + failure.evidence}};
  return here_;
}

Arrival ScriptCursor::next() {
  for (;;) {
    const protocol::Advance request = is_running() ? answer() : start();
    const bool was_used = is_used();
    // A point's own code is a part of its case. Elsewhere a script may load a model.
    const Nanos limit =
        is_in_point_ ? settings_->timeout : std::max(settings_->timeout, start_limit);
    Response response = worker_->call(request, limit);
    errors_ += response.printed;
    const auto* const failure = std::get_if<protocol::Failure>(&response.reply);
    const std::optional<Arrival> arrival =
        failure != nullptr ? survive(*failure, was_used)
                           : arrive(std::get<protocol::Reached>(std::move(response.reply)));
    if (arrival) return *arrival;
  }
}

Arrival ScriptCursor::seek(const TimerCall& call) {
  if (is_running() && here_.is_timer() && here_.call == call) return here_;
  if (dead_end_ && !dead_end_->first.contains(call.site)) return {.failure = dead_end_->second};
  const bool is_ahead = here_.is_timer() && here_.call.site == call.site && here_.call < call;
  if (is_running() && (here_.is_end() || (met_.contains(call.site) && !is_ahead))) worker_->stop();
  sought_ = call.site;
  Arrival arrival = next();
  while (!arrival.is_end() &&
         (arrival.call.site != call.site || (arrival.is_timer() && arrival.call != call)))
    arrival = next();
  sought_.clear();
  if (arrival.is_timer() || arrival.failure) return arrival;
  const std::string& failure = arrival.reached.failure;
  arrival.failure =
      failure.empty()
          ? protocol::Failure{Outcome::skipped, "this run of the script has no such case"}
          : protocol::Failure{Outcome::error, "before this case, the script " + failure};
  if (arrival.is_end() && itinerary_ != nullptr && failure.empty()) itinerary_->end();
  if (arrival.is_end()) dead_end_ = {met_, *arrival.failure};
  return arrival;
}

ScriptOutput ScriptCursor::finish() {
  if (is_running()) worker_->call(protocol::Exit{}, start_limit);
  worker_->stop();
  return {try_read_file(output_.path()).value_or(""), errors_, here_.reached.failure,
          joined(std::exchange(warnings_, {}), here_.reached.warnings), here_.reached.spared_files};
}

Method ScriptCursor::method() const {
  return settings_->method == Method::blocked ? here_.reached.method : settings_->method;
}

Arm ScriptCursor::arm_for(const TimerCall& call, const Case& point) {
  if (const auto failure = seek(call).failure) throw WorkerUnavailable(failure->evidence);
  const bool is_captured = method() == Method::graph && worker_->is_gpu();
  // A point's label is the number of threads with which it began.
  const bool is_labelled = find_value(point, "threads") != nullptr;
  Job job{
      .point = point,
      .request = {.point = {{"threads", is_labelled ? threads_ : here_.reached.threads}},
                  .seed = settings_->seed,
                  .label = join(map_each(point, [](auto& one) { return to_text(Case{one}); }), " "),
                  .captures = is_captured},
      .cold = here_.reached.cold};
  if (here_.reached.interprets) job.findings.push_back(finding("interpreter"));
  return {worker_, std::move(job), [this, call] { return seek(call).failure; }};
}

}  // namespace ksweep
