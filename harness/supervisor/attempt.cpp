#include "harness/supervisor/attempt.h"

#include <algorithm>

#include "harness/sampling/sampler.h"

namespace ksweep {
namespace {

class Attempt {
 public:
  Attempt(Lease& lease, const Case& point, const Settings& settings)
      : lease_(&lease),
        settings_(&settings),
        record_{.point = point, .outcome = Outcome::ok, .timeout = settings.timeout} {}

  /// Empty if the case failed.
  std::optional<protocol::Timings> first_call() {
    const protocol::Prepare prepare{.point = record_.point, .seed = settings_->seed};
    if (!ask<protocol::Done>("prepare", prepare, time_left())) return std::nullopt;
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
    timing.method = lease_->ready().method;
    timing.first_call_ns = std::max(first.elapsed_ns.at(0), first.host_ns.at(0));
    timing.peak_bytes = first.peak_bytes;
    return true;
  }

  void check() {
    const auto verdict = ask<protocol::Verdict>("check", protocol::Check{},
                                                std::min(settings_->timeout, check_limit));
    if (verdict) {
      record_.checked = verdict->checked;
      record_.error = verdict->error;
      record_.evidence = verdict->detail;
      if (verdict->checked && !verdict->passed) record_.outcome = Outcome::wrong;
    } else if (!is_fault(record_.outcome)) {
      // A reference that is too large or too slow says nothing against the case.
      record_.evidence = to_text(record_.outcome) + ": " + record_.evidence;
      record_.outcome = Outcome::ok;
    }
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
  [[nodiscard]] Nanos time_left() const { return settings_->timeout - record_.wall; }

  template <typename Answer>
  std::optional<Answer> ask(const char* phase, const protocol::Request& request, Nanos limit) {
    Response response = lease_->call(request, limit);
    record_.wall += response.elapsed;
    if (auto* const answer = std::get_if<Answer>(&response.reply)) return std::move(*answer);
    fail(phase, std::get<protocol::Failure>(response.reply));
    return std::nullopt;
  }

  void fail(const char* phase, const protocol::Failure& failure) {
    record_.outcome = failure.outcome;
    record_.phase = phase;
    record_.evidence = failure.evidence;
  }

  Lease* lease_;
  const Settings* settings_;
  Record record_;
};

}  // namespace

Record attempt_case(Lease& lease, const Case& point, const Settings& settings) {
  Attempt attempt{lease, point, settings};
  const auto first = attempt.first_call();
  if (first && attempt.sample(*first)) attempt.check();
  return std::move(attempt).finish();
}

bool rehearse_case(Lease& lease, const Case& point, const Settings& settings) {
  Attempt attempt{lease, point, settings};
  attempt.first_call();
  return std::move(attempt).finish().outcome == Outcome::ok && !lease.is_fresh();
}

}  // namespace ksweep
