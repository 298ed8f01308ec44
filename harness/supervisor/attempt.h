#pragma once

#include "harness/plan/requests.h"
#include "harness/sampling/probe.h"
#include "harness/sampling/sampler.h"
#include "harness/supervisor/lease.h"
#include "harness/supervisor/monitor.h"

namespace ksweep {

/// The check comes after the timeout's clock has stopped, and gets at most this long.
inline constexpr Nanos check_limit = std::chrono::seconds{10};

/// One try at a case, in steps, so that several can take turns. Once the case has failed, the
/// remaining steps do nothing.
class Attempt {
 public:
  Attempt(Lease& lease, Job job, const Settings& settings, Monitor monitor = {});

  /// Prepares the case and makes its first call.
  void start();
  /// Finds the best method that the work allows, up to `ceiling`.
  void fit(const Ceiling& ceiling);
  /// Holds it to a method that another arm needs.
  void lower(const Ceiling& ceiling);
  /// Takes one more round of samples. False when there is nothing more to take.
  bool sample();
  void check();
  /// Releases the case.
  Record finish() &&;

  [[nodiscard]] bool is_alive() const { return record_.outcome == Outcome::ok && !setback_; }
  [[nodiscard]] Method method() const { return fit_.method; }
  /// Set if the method turned out not to suit the work. The attempt is then void.
  [[nodiscard]] const std::optional<Ceiling>& setback() const { return setback_; }

 private:
  [[nodiscard]] Nanos time_left() const { return settings_->timeout - record_.wall; }
  template <typename Answer>
  std::optional<Answer> ask(const char* stage, const protocol::Request& request, Nanos limit);
  std::optional<Reading> measure(const protocol::Measure& request);
  void start_cupti();
  /// Whether its samples count. If not they are taken again, until that has happened too often.
  bool accept(Reading& reading);
  bool accept_traced(Reading& reading);
  bool request_samples();
  void begin_sampling();
  void end_sampling();
  void adopt(const protocol::Verdict& verdict);
  void fail(const char* stage, const protocol::Failure& failure);

  Lease* lease_;
  Job job_;
  const Settings* settings_;
  Monitor monitor_;
  Record record_;
  bool per_call_ = false;
  protocol::Timings first_;
  Fit fit_;
  std::optional<Sampler> sampler_;
  int strikes_ = 0;     ///< Times that the blocking kernel gave way.
  int rejections_ = 0;  ///< Readings that were void for another reason.
  std::int64_t invalid_samples_ = 0;
  std::optional<Ceiling> setback_;
};

struct Entrant {
  Lease* lease;
  Job job;
};

/// Prepares, times, checks and releases cases that each have a worker of their own. They share one
/// method, and take their samples in rounds, whose order `seed` shuffles.
std::vector<Record> attempt_in_turns(const std::vector<Entrant>& entrants, const Settings& settings,
                                     Ceiling ceiling, const Monitor& monitor, std::uint64_t seed);

Record attempt_case(Lease& lease, const Job& job, const Settings& settings, const Ceiling& ceiling,
                    const Monitor& monitor = {});

/// Prepares a case, calls it once and releases it. False if any of that failed.
bool rehearse_case(Lease& lease, const Job& job, const Settings& settings);

/// The method under which a record was timed; empty if it has no valid time.
std::optional<Method> method_of(const Record& record);

}  // namespace ksweep
