#pragma once

#include <set>

#include "harness/sweep/attempt.h"
#include "harness/sweep/recorder.h"
#include "harness/sweep/slots.h"

namespace ksweep {

/// Finds the outcome of each case of a group, on one pool. A failure that an earlier case may have
/// caused is confirmed in a fresh worker. It records nothing.
class GroupRunner {
 public:
  GroupRunner(Recorder& recorder, Pool& pool)
      : recorder_(&recorder), pool_(&pool), plan_(&recorder.plan()), jobs_(*plan_) {}

  /// The records by index. Throws WorkerUnavailable if the device is lost.
  std::map<std::size_t, Record> run(const Group& group, const Settings& settings,
                                    const MethodLimit& limit, Turn turn);

 private:
  [[nodiscard]] Worker& worker_for(const Case& point) const {
    return slots_.value().worker_for(point);
  }
  /// A record that needs no worker: inferred, or of an environment that does not work.
  std::optional<Record> without_running(const Case& point);
  std::vector<Record> attempt(const std::vector<Case>& points, const MethodLimit& limit,
                              std::uint64_t seed);
  /// One after another, where they cannot take turns.
  std::vector<Record> attempt_apart(const std::vector<Case>& points, const MethodLimit& limit);
  Record confirm(const Record& failure, const MethodLimit& limit, bool crowded);
  void explain_all(std::map<std::size_t, Record>& records);
  /// Has the case's worker pay the one-off costs of its series. False if that cannot be done.
  bool warm_up(const Case& point);

  Recorder* recorder_;
  Pool* pool_;
  const Plan* plan_;
  JobMaker jobs_;
  Settings settings_;  ///< These two are of the group in hand.
  std::optional<Slots> slots_;
  std::map<Case, std::size_t> warmed_up_in_;  ///< The worker's generation, by warm-up case.
  std::set<std::string> confirmed_errors_;    ///< The evidence that a fresh worker has given.
};

}  // namespace ksweep
