#include "harness/supervisor/attempt.h"

#include <algorithm>

#include "harness/plan/scenario_rules.h"
#include "harness/sampling/sampler.h"

namespace ksweep {
namespace {

class Attempt {
 public:
  Attempt(Lease& lease, const Job& job, const Settings& settings)
      : lease_(&lease),
        job_(&job),
        settings_(&settings),
        record_{.point = job.point, .outcome = Outcome::ok, .timeout = settings.timeout} {}

  /// Empty if the case failed.
  std::optional<protocol::Timings> first_call() {
    const auto prepared = ask<protocol::Prepared>("prepare", job_->request, time_left());
    if (!prepared) return std::nullopt;
    per_call_ = prepared->per_call;
    record_.flops = prepared->flops ? prepared->flops : job_->flops;
    record_.bytes = prepared->bytes ? prepared->bytes : job_->bytes;
    return ask<protocol::Timings>("first call", protocol::Measure{}, time_left());
  }

  bool sample(const protocol::Timings& first) {
    // The budget is soft and the timeout hard, so the one must not run a sound case into the other.
    Sampler sampler{{.budget = std::min(settings_->budget, time_left() / 2),
                     .samples = settings_->samples,
                     .shortest_sample = lease_->ready().shortest_sample}};
    while (const auto request = sampler.next()) {
      const Nanos before = record_.wall;
      const auto timings = ask<protocol::Timings>("sampling", *request, time_left());
      if (!timings) return false;
      sampler.add(*request, *timings, record_.wall - before);
    }
    Measurement& timing = record_.measurement.emplace(sampler.result());
    timing.method = lease_->ready().method + (per_call_ ? "_per_call" : "");
    timing.first_call_ns = std::max(first.elapsed_ns.at(0), first.host_ns.at(0));
    timing.peak_bytes = first.peak_bytes;
    return true;
  }

  void check() {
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
      if (auto* const second = std::get_if<protocol::Verdict>(&response.reply)) {
        verdict = std::move(*second);
      }
    }
    adopt(*verdict);
  }

  Record finish() && {
    if (lease_->is_fresh()) return std::move(record_);
    const Response response = lease_->call(protocol::Release{}, check_limit);
    record_.wall += response.elapsed;
    if (const auto* const failure = std::get_if<protocol::Failure>(&response.reply)) {
      lease_->retire();
      // This is where a corrupted heap tends to show.
      if (record_.outcome == Outcome::ok && is_fault(failure->outcome)) fail("release", *failure);
    }
    return std::move(record_);
  }

 private:
  void adopt(const protocol::Verdict& verdict) {
    record_.checked = verdict.checked;
    record_.error = verdict.error;
    record_.evidence = verdict.detail;
    if (verdict.checked && !verdict.passed) record_.outcome = Outcome::wrong;
    for (const auto& [name, value] : verdict.metrics) {
      if (is_reserved_name(name) || find_value(job_->request.point, name) != nullptr) {
        fail("check",
             {.evidence = "metric " + name + " has the name of an axis or a result; rename it"});
        return;
      }
    }
    record_.metrics = verdict.metrics;
  }

  [[nodiscard]] Nanos time_left() const { return settings_->timeout - record_.wall; }

  template <typename Answer>
  std::optional<Answer> ask(const char* stage, const protocol::Request& request, Nanos limit) {
    Response response = lease_->call(request, limit);
    record_.wall += response.elapsed;
    if (auto* const answer = std::get_if<Answer>(&response.reply)) return std::move(*answer);
    fail(stage, std::get<protocol::Failure>(response.reply));
    return std::nullopt;
  }

  void fail(const char* stage, const protocol::Failure& failure) {
    record_.outcome = failure.outcome;
    record_.stage = failure.outcome == Outcome::skipped ? "" : stage;
    record_.evidence = failure.evidence;
  }

  Lease* lease_;
  const Job* job_;
  const Settings* settings_;
  Record record_;
  bool per_call_ = false;
};

}  // namespace

Record attempt_case(Lease& lease, const Job& job, const Settings& settings) {
  Attempt attempt{lease, job, settings};
  const auto first = attempt.first_call();
  if (first && attempt.sample(*first)) attempt.check();
  return std::move(attempt).finish();
}

bool rehearse_case(Lease& lease, const Job& job, const Settings& settings) {
  Attempt attempt{lease, job, settings};
  attempt.first_call();
  return std::move(attempt).finish().outcome == Outcome::ok && !lease.is_fresh();
}

}  // namespace ksweep
