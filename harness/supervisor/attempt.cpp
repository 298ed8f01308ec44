#include "harness/supervisor/attempt.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/core/text.h"
#include "harness/plan/distributions.h"
#include "harness/plan/scenario_rules.h"
#include "harness/results/figures.h"
#include "harness/results/results.h"
#include "harness/sampling/busy_time.h"
#include "harness/sampling/statistics.h"

namespace ksweep {

Attempt::Attempt(Lease& lease, Job job, const Settings& settings, Monitor monitor)
    : lease_(&lease),
      job_(std::move(job)),
      settings_(&settings),
      monitor_(std::move(monitor)),
      record_{.point = job_.point, .outcome = Outcome::ok, .timeout = settings.timeout} {}

template <typename Answer>
std::optional<Answer> Attempt::ask(const char* stage, const protocol::Request& request,
                                   Nanos limit) {
  Response response = lease_->call(request, limit);
  record_.wall += response.elapsed;
  if (auto* const answer = std::get_if<Answer>(&response.reply)) return std::move(*answer);
  fail(stage, std::get<protocol::Failure>(response.reply));
  return std::nullopt;
}

void Attempt::fail(const char* stage, const protocol::Failure& failure) {
  record_.outcome = failure.outcome;
  record_.stage = failure.outcome == Outcome::skipped ? "" : stage;
  record_.evidence = failure.evidence;
}

void Attempt::start() {
  const auto prepared = ask<protocol::Prepared>("prepare", job_.request, time_left());
  if (!prepared) return;
  per_call_ = prepared->per_call;
  record_.inputs = prepared->inputs;
  record_.flops = prepared->flops ? prepared->flops : job_.flops;
  record_.bytes = prepared->bytes ? prepared->bytes : job_.bytes;
  first_ = ask<protocol::Timings>("first call", protocol::Measure{}, time_left()).value_or(first_);
}

std::optional<Reading> Attempt::measure(const protocol::Measure& request) {
  const Nanos before = record_.wall;
  auto timings = ask<protocol::Timings>("sampling", request, time_left());
  if (timings) {
    const bool one_by_one = per_call_ || request.cold;
    return Reading{request, *std::move(timings), record_.wall - before,
                   one_by_one ? static_cast<double>(request.iterations) : 1};
  }
  // The work has run without capture, so capture is the cause.
  if (request.method == Method::graph && record_.outcome != Outcome::timeout) {
    setback_ = {Method::blocked,
                "it cannot be captured (" + first_line(record_.evidence, 120) + ")"};
    lease_->retire();
  }
  return std::nullopt;
}

void Attempt::fit(const Ceiling& ceiling) {
  if (!is_alive() || !lease_->is_gpu()) return;
  if (ceiling.method == Method::cupti) {
    start_cupti();
    return;
  }
  const auto found = probe(
      [this](const protocol::Measure& request) { return measure(request); },
      {.best = ceiling.method,
       .per_call = per_call_,
       .holds_every_stream = fact(lease_->ready().provenance, "holds_every_stream") != "false",
       .budget = settings_->budget,
       .time_left = time_left()});
  if (!found) return;
  fit_ = *found;
  if (fit_.obstacle.empty()) fit_.obstacle = ceiling.reason;
  lower(ceiling);
}

/// A process's first trace can take seconds, which are no part of a case's budget or its timeout.
void Attempt::start_cupti() {
  fit_.method = Method::cupti;
  const Nanos before = record_.wall;
  const auto timings = ask<protocol::Timings>(
      "sampling", protocol::Measure{.iterations = 0, .method = Method::cupti}, start_limit);
  record_.wall = before;
  if (timings && timings->trace->status == profiling::Trace::Status::unavailable) {
    throw MachineError("--method cupti cannot trace: " + timings->trace->reason +
                       ". Or choose another --method");
  }
}

void Attempt::lower(const Ceiling& ceiling) {
  if (fit_.method <= ceiling.method) return;
  fit_.method = ceiling.method;
  fit_.obstacle = ceiling.reason;
}

void Attempt::begin_sampling() {
  // The budget is soft and the timeout hard, so the one must not run a sound case into the other.
  sampler_.emplace(SamplingPolicy{.budget = std::min(settings_->budget, time_left() / 2),
                                  .samples = settings_->samples,
                                  .shortest_sample = lease_->ready().shortest_sample,
                                  .most_iterations = most_calls(fit_.method, fit_.host_ns),
                                  .takes_turns = !settings_->compare.empty()});
  // In a comparison it would be a round that the other arms had no part in.
  const std::optional<Reading>& tried = fit_.sample;
  if (tried && tried->request.method == fit_.method && !job_.cold &&
      (settings_->compare.empty() || fit_.out_of_time))
    sampler_->add(tried->request, tried->timings, tried->wall, monitor_.clocks());
}

bool Attempt::sample() {
  if (!is_alive() || record_.measurement) return false;
  if (!sampler_) begin_sampling();
  // Calibration is no round, or the arms' rounds would not line up.
  for (const std::size_t before = sampler_->rounds(); sampler_->rounds() == before;) {
    if (!request_samples()) return false;
  }
  return true;
}

bool Attempt::request_samples() {
  auto request = sampler_->next();
  if (!request) {
    end_sampling();
    return false;
  }
  const auto calls = static_cast<double>(request->iterations);
  request->method = fit_.method;
  request->cold = job_.cold;
  request->hold = hold_for(fit_.host_ns * (per_call_ || job_.cold ? 1 : calls), strikes_);
  // An earlier call may have recorded a graph, with a workspace of its own.
  request->inventory = lease_->is_gpu() && fit_.method != Method::graph && sampler_->rounds() < 2;
  std::optional<Reading> reading = measure(*request);
  if (reading && accept(*reading)) {
    if (request->inventory) fit_.peak_bytes = reading->timings.peak_bytes;
    fit_.host_ns = reading->host_ns_per_call();
    sampler_->add(*request, reading->timings, reading->wall, monitor_.clocks());
  }
  return is_alive();
}

bool Attempt::accept(Reading& reading) {
  if (fit_.method == Method::cupti) return accept_traced(reading);
  const auto objection = lease_->is_gpu() ? objection_to(reading, fit_.costs) : std::nullopt;
  if (!objection) return true;
  if (reading.timings.gave_way) {
    // Such samples hold some of the host's time. A longer hold cures a busy host, but not a wait.
    if (++strikes_ > 5) setback_ = {Method::events, "some of its calls wait for the GPU"};
  } else if (++rejections_ >= 3) {
    setback_ = objection;
  }
  return false;
}

bool Attempt::accept_traced(Reading& reading) {
  const std::string flaw =
      read_busy_times(reading.request, per_call_ || job_.cold, reading.timings);
  const bool idle = flaw.empty() && std::ranges::max(reading.timings.elapsed_ns) == 0;
  if (flaw.empty() && !idle) {
    rejections_ = 0;
    return true;
  }
  invalid_samples_ += idle ? 0 : reading.request.samples;
  if (++rejections_ < 3) return false;
  if (idle) {
    fail("sampling", {.outcome = Outcome::skipped,
                      .evidence = "it gives the GPU nothing to do; time it by another --method"});
  } else {
    fail("sampling", {.evidence = "three traces in a row were incomplete (" + flaw +
                                  "); time it by another --method"});
  }
  return false;
}

void Attempt::end_sampling() {
  Measurement& timing = record_.measurement.emplace(sampler_->result());
  timing.method = fmt::format(
      "{}{}",
      lease_->is_gpu() ? "cuda_" + std::string{name_of(fit_.method)} : lease_->ready().method,
      job_.cold ? "_cold" : (per_call_ ? "_per_call" : ""));
  timing.first_call_ns = std::max(first_.elapsed_ns.at(0), first_.host_ns.at(0));
  timing.peak_bytes = fit_.peak_bytes ? fit_.peak_bytes : first_.peak_bytes;
  timing.other_processes = monitor_.strangers();
  if (!fit_.obstacle.empty()) record_.remarks.push_back(fit_.obstacle);
  if (invalid_samples_ > 0) {
    record_.remarks.push_back(counted(invalid_samples_, "sample") +
                              " lacked some of CUPTI's records, and did not count");
  }
}

void Attempt::check() {
  if (!is_alive()) return;
  const Nanos limit = std::min(settings_->timeout, check_limit);
  auto verdict = ask<protocol::Verdict>("check", protocol::Check{}, limit);
  if (!verdict) {
    if (is_fault(record_.outcome)) return;
    // A reference that is too large, too slow or absent says nothing against the case.
    if (record_.outcome != Outcome::skipped) {
      record_.evidence = to_text(record_.outcome) + ": " + record_.evidence;
    }
    record_.outcome = Outcome::ok;
    return;
  }
  if (verdict->checked && !verdict->passed) {
    // An appeal that fails, or runs out of room, leaves the verdict as it was.
    Response response = lease_->call(protocol::Check{.appeal = true}, limit);
    record_.wall += response.elapsed;
    if (auto* const second = std::get_if<protocol::Verdict>(&response.reply))
      verdict = std::move(*second);
  }
  adopt(*verdict);
}

void Attempt::adopt(const protocol::Verdict& verdict) {
  record_.checked = verdict.checked;
  record_.error = verdict.error;
  record_.evidence = verdict.detail;
  if (verdict.checked && !verdict.passed) record_.outcome = Outcome::wrong;
  for (const auto& [name, value] : verdict.metrics) {
    if (is_reserved_name(name) || find_value(job_.request.point, name) != nullptr) {
      fail("check",
           {.evidence = "metric " + name + " has the name of an axis or a result; rename it"});
      return;
    }
  }
  record_.metrics = verdict.metrics;
}

Record Attempt::finish() && {
  if (lease_->is_fresh()) return std::move(record_);
  const Response response = lease_->call(protocol::Release{}, check_limit);
  record_.wall += response.elapsed;
  if (const auto* const failure = std::get_if<protocol::Failure>(&response.reply)) {
    lease_->retire();
    // This is where a corrupted heap tends to show.
    if (record_.outcome == Outcome::ok && is_fault(failure->outcome)) fail("release", *failure);
  } else if (const auto peak = std::get<protocol::Done>(response.reply).peak_bytes;
             peak && record_.measurement) {
    record_.measurement->peak_bytes = peak;
  }
  return std::move(record_);
}

namespace {

/// Returns the method to start again with, if this one did not suit.
std::optional<Ceiling> take_turns(std::vector<Attempt*> order, Ceiling ceiling, Random random) {
  const auto shuffle = [&] {
    for (std::int64_t i = std::ssize(order) - 1; i > 0; --i)
      std::swap(order[i], order[random.between(0, i)]);
  };
  shuffle();
  for (Attempt* const attempt : order) {
    attempt->start();
    attempt->fit(ceiling);
    if (attempt->setback()) return attempt->setback();
    if (attempt->is_alive() && attempt->method() < ceiling.method)
      ceiling = {attempt->method(), "timed as another arm must be"};
  }
  for (Attempt* const attempt : order) attempt->lower(ceiling);
  for (bool sampling = true; std::exchange(sampling, false); shuffle()) {
    for (Attempt* const attempt : order) {
      sampling = attempt->sample() || sampling;
      if (attempt->setback()) return attempt->setback();
    }
  }
  for (Attempt* const attempt : order) attempt->check();
  return std::nullopt;
}

}  // namespace

std::vector<Record> attempt_in_turns(const std::vector<Entrant>& entrants, const Settings& settings,
                                     Ceiling ceiling, const Monitor& monitor, std::uint64_t seed) {
  while (true) {
    std::vector<Attempt> attempts;
    attempts.reserve(entrants.size());
    std::vector<Attempt*> order;
    order.reserve(entrants.size());
    for (const Entrant& entrant : entrants)
      order.push_back(&attempts.emplace_back(*entrant.lease, entrant.job, settings, monitor));
    const std::optional<Ceiling> setback = take_turns(order, ceiling, Random{seed});
    std::vector<Record> records;
    records.reserve(attempts.size());
    for (Attempt& attempt : attempts) records.push_back(std::move(attempt).finish());
    if (!setback) return records;
    ceiling = *setback;
  }
}

Record attempt_case(Lease& lease, const Job& job, const Settings& settings, const Ceiling& ceiling,
                    const Monitor& monitor) {
  return attempt_in_turns({{&lease, job}}, settings, ceiling, monitor, 0).at(0);
}

bool rehearse_case(Lease& lease, const Job& job, const Settings& settings) {
  Attempt attempt{lease, job, settings};
  attempt.start();
  return std::move(attempt).finish().outcome == Outcome::ok && !lease.is_fresh();
}

std::optional<Method> method_of(const Record& record) {
  const Measurement* const timing = valid_timing(record);
  if (timing == nullptr) return std::nullopt;
  for (const Method method :
       {Method::synchronized, Method::blocked, Method::graph, Method::cupti}) {
    if (timing->method.find(name_of(method)) != std::string::npos) return method;
  }
  return Method::events;
}

}  // namespace ksweep
