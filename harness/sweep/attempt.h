#pragma once

#include <functional>
#include "profiling/nvml/nvml.h"

#include "harness/cases/jobs.h"
#include "harness/checking/check.h"
#include "harness/process/worker.h"
#include "harness/sampling/probe.h"
#include "harness/sampling/sampler.h"

namespace ksweep {

/// What can be seen of a GPU from outside its workers.
struct Monitor {
  std::function<std::optional<profiling::Clocks>()> clocks = [] { return std::nullopt; };
  /// The processes on it that are not ours.
  std::function<std::int64_t()> other_processes = [] { return 0; };
};

/// The stage of a case that failed in the script's own code, before its timer was called.
inline constexpr const char* set_up_stage = "set-up";

/// A case, and the worker that is to run it.
struct Arm {
  Worker* worker = nullptr;
  Job job;
  /// For a script: brings the worker to the case, unless it fails on the way.
  std::function<std::optional<protocol::Failure>()> approach;
  /// In place of the check by a reference.
  std::function<Verdict(const protocol::Prepare&, const Exchange&, const CheckOptions&)> check;
};

/// Changes an arm before each try at its case.
using ArmChange = std::function<void(Arm&)>;

/// One try at a case, in steps, so that several can take turns. Once the case has failed, the
/// remaining steps do nothing.
class Attempt {
 public:
  Attempt(const Arm& arm, const Settings& settings, Monitor monitor = {});

  void prepare();
  /// It may compile or load something, and is never a sample.
  void make_first_call();
  /// Finds the best method that the work allows, up to `limit`.
  void choose_method(MethodLimit limit);
  /// Holds it to a method that another arm needs.
  void limit_method(const MethodLimit& limit);
  /// Takes one more round of samples, behind a blocking kernel of at least `least_hold` if its
  /// method has one. False when there is nothing more to take.
  bool sample(Nanos least_hold = {});
  /// Finds the peak, unless an earlier call gave it.
  void count_memory();
  void check();
  /// Frees the case in its worker, unless that is done.
  void release();
  Record finish();

  [[nodiscard]] bool is_alive() const { return record_.outcome == Outcome::ok && !fallback_; }
  [[nodiscard]] bool is_per_call() const { return prepared_.per_call; }
  /// Whether it flushes the cache, where it was to rotate its inputs.
  [[nodiscard]] bool flushes_instead() const { return flushes_instead_; }
  [[nodiscard]] Method method() const { return choice_.method; }
  /// The blocking kernel that its own latest samples needed.
  [[nodiscard]] Nanos needed_hold() const { return needed_hold_; }
  /// Set if the method turned out not to suit the work. The attempt is then void.
  [[nodiscard]] const std::optional<MethodLimit>& fallback() const { return fallback_; }
  /// Set if the check found that the time is not that of the work: the job that gives it.
  [[nodiscard]] const std::optional<Job>& retimed() const { return retimed_; }

 private:
  [[nodiscard]] Nanos time_left() const { return settings_->timeout - record_.wall; }
  template <typename Answer>
  std::optional<Answer> expect(const char* stage, Response response);
  /// A script chooses where its tensors lie, and the timer may not see that device's work.
  void review_devices();
  /// Notes what binding it assumed, and its work unless the spec has counted that.
  void describe_call(const Call& call);
  void flush_instead(const std::string& reason);
  [[nodiscard]] bool is_cold() const { return job_.cold || flushes_instead_; }
  /// Whether each call is timed by itself.
  [[nodiscard]] bool is_one_by_one() const;
  std::optional<Reading> measure(protocol::Measure request);
  void start_cupti();
  /// Whether its samples count. If not they are taken again, until that has happened too often.
  bool accept(Reading& reading);
  bool accept_traced(Reading& reading);
  bool request_samples(Nanos least_hold);
  void begin_sampling();
  void end_sampling();
  void remark_on_threads();
  void remark_on_switches();
  [[nodiscard]] std::string arithmetic() const;
  void add(const Code& code, std::string text = {});
  void fail(const char* stage, const protocol::Failure& failure);

  Worker* worker_;
  Job job_;
  decltype(Arm::approach) approach_;
  decltype(Arm::check) check_;
  const Settings* settings_;
  Monitor monitor_;
  Record record_;
  protocol::Prepared prepared_;
  bool flushes_instead_ = false;
  bool several_streams_ = false;  ///< As CUPTI saw.
  protocol::Timings first_;
  Nanos set_up_{};  ///< What it had cost when its first call ended.
  bool is_released_ = false;
  MethodChoice choice_;
  std::optional<Sampler> sampler_;
  Nanos needed_hold_{};
  Nanos hold_{};          ///< Of its latest samples, which may be what another arm needed.
  int early_starts_ = 0;  ///< Times that the blocking kernel ended too soon.
  int rejections_ = 0;    ///< Readings that were void for another reason.
  std::int64_t invalid_samples_ = 0;
  std::optional<MethodLimit> fallback_;
  std::optional<Job> retimed_;
};

}  // namespace ksweep
