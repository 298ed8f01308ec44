#pragma once

#include <set>

#include "harness/sweep/attempt.h"
#include "harness/sweep/recorder.h"
#include "harness/sweep/slots.h"

namespace ksweep {

/// The record of a case's second try, in a fresh worker. It was `crowded` if other arms held memory
/// during the first.
Record after_failure(Record second, const Record& failure, bool crowded);
/// The error of a case whose environment does not work.
std::optional<Record> refusal_for(const Case& point, const Pool& pool);

/// Finds the outcome of each case of a group, on one pool. A failure that an earlier case may have
/// caused is confirmed in a fresh worker. It records nothing.
class GroupRunner {
 public:
  /// `reference_store` is as in protocol::Prepare.
  GroupRunner(Recorder& recorder, Pool& pool, std::string reference_store)
      : recorder_(&recorder),
        pool_(&pool),
        plan_(&recorder.plan()),
        jobs_(*plan_),
        reference_store_(std::move(reference_store)) {}

  /// The records by index. Throws WorkerUnavailable if the device is lost.
  std::map<std::size_t, Record> run(const Group& group, const Settings& settings,
                                    const MethodLimit& limit, Turn turn, ArmChange change = {});

 private:
  using Change = std::function<void(Job&)>;

  /// What shared a case's worker, or its device.
  struct Company {
    bool earlier_cases = false;
    bool other_arms = false;
  };

  [[nodiscard]] Worker& worker_for(const Case& point) const {
    return slots_.value().worker_for(point);
  }
  /// A record that needs no worker: inferred, or of an environment that does not work.
  std::optional<Record> without_running(const Case& point);
  std::vector<Record> attempt(const std::vector<Case>& points, const MethodLimit& limit,
                              std::uint64_t seed, const Change& change = {});
  /// In a fresh worker, beside which no other holds memory.
  Record attempt_alone(const Record& first, const MethodLimit& limit, const Change& change = {});
  /// One after another, where they cannot take turns.
  std::vector<Record> attempt_apart(const std::vector<Case>& points, const MethodLimit& limit);
  /// Tries a case again for as long as its outcome, or its check, may not be its own doing.
  Record settle(Record record, const MethodLimit& limit, Company company);
  Record confirm(const Record& failure, const MethodLimit& limit, bool crowded);
  /// As often as its `check_retry` gives hope. Other cases may have held memory in its company.
  Record retry_check(Record record, const MethodLimit& limit, bool had_company);
  /// Keeps the record's time, and gives it the verdict of another check.
  Record check_again(const Record& first, const MethodLimit& limit);
  /// For a case that may have run out of memory only because each of its calls got new values.
  Record without_strict_timing(const Record& failure, const MethodLimit& limit);
  void explain_all(std::map<std::size_t, Record>& records);
  /// Has the case's worker pay the one-off costs of its series. False if that cannot be done.
  bool warm_up(const Case& point);

  Recorder* recorder_;
  Pool* pool_;
  const Plan* plan_;
  JobMaker jobs_;
  std::string reference_store_;
  Settings settings_;  ///< These three are of the group in hand.
  ArmChange arm_change_;
  std::optional<Slots> slots_;
  std::map<Case, std::size_t> warmed_up_in_;  ///< The worker's generation, by warm-up case.
  std::set<std::string> confirmed_errors_;    ///< The evidence that a fresh worker has given.
};

}  // namespace ksweep
