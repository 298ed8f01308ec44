#pragma once

#include <set>

#include "harness/cases/cells.h"
#include "harness/sweep/attempt.h"
#include "harness/sweep/pool.h"
#include "harness/sweep/recorder.h"

namespace ksweep {

/// Runs cells on one pool.
class CellRunner {
 public:
  CellRunner(Recorder& recorder, Pool& pool);

  /// Runs what that replicate of the cell still lacks. Throws WorkerUnavailable, and records
  /// nothing of the case in hand, if the device is lost.
  void run(const Cell& cell, std::int64_t replicate);

  /// Cases that are timed in turns: the arms of a comparison, or else a single case.
  using Group = std::vector<std::size_t>;

  /// Times them in turns under other settings than the plan's, and records nothing.
  std::map<std::size_t, Record> run_once(const Group& group, const Settings& settings,
                                         std::int64_t replicate);

  [[nodiscard]] Pool& pool() const { return *pool_; }

 private:
  [[nodiscard]] std::vector<Group> groups_of(const Cell& cell) const;
  [[nodiscard]] Case arm_of(std::size_t index) const;
  /// Holds the rest of a cell to the way in which this case of it had to be timed.
  void lower(MethodLimit& limit, std::size_t index, const Measurement& timing);
  /// Gives each case of a group a process of its own.
  void assign_slots(const Group& group);
  Worker& worker_for(const Case& point);
  /// A record that needs no worker: inferred, or of an environment that does not work.
  std::optional<Record> without_running(const Case& point);
  std::map<std::size_t, Record> decide(const Group& group, const MethodLimit& limit,
                                       std::int64_t replicate);
  std::vector<Record> attempt(const std::vector<Case>& points, const MethodLimit& limit,
                              std::uint64_t seed);
  /// One after another, where they cannot take turns.
  std::vector<Record> attempt_apart(const std::vector<Case>& points, const MethodLimit& limit);
  Record confirm(const Record& failure, const MethodLimit& limit, bool crowded);
  bool prime(const Case& point);
  profiling::Trace trace(const Case& point);
  void explain(Record& record, std::int64_t first_replicate);

  Recorder* recorder_;
  Pool* pool_;
  const Plan* plan_;
  Settings settings_;
  std::map<Case, int> slots_;  ///< Of the group in hand.
  std::vector<std::string> arm_axes_;
  JobMaker jobs_;
  std::map<Case, std::size_t> primed_in_;
  std::set<std::string> confirmed_errors_;  ///< The evidence that a fresh worker has given.
  std::set<Case> limiting_arms_;            ///< Arms that have held a cell to a lesser method.
};

}  // namespace ksweep
