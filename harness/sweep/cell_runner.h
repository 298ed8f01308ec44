#pragma once

#include <set>

#include "harness/cases/cells.h"
#include "harness/sweep/group_runner.h"

namespace ksweep {

/// Runs cells on one pool, and has all the cases of a cell timed by the same method.
class CellRunner {
 public:
  CellRunner(Recorder& recorder, Pool& pool, std::string reference_store);

  /// Runs what that replicate of the cell still lacks. Throws WorkerUnavailable, and records
  /// nothing of the case in hand, if the device is lost.
  void run(const Cell& cell, std::int64_t replicate);

  /// Times a group under other settings than the plan's, and records nothing.
  std::map<std::size_t, Record> run_once(const Group& group, const Settings& settings, Turn turn,
                                         const ArmChange& change);

  [[nodiscard]] Pool& pool() const { return *pool_; }

 private:
  [[nodiscard]] std::vector<Group> groups_of(const Cell& cell) const;
  [[nodiscard]] Case arm_of(std::size_t index) const;
  /// Holds the rest of a cell to the way in which this case of it had to be timed.
  void lower(MethodLimit& limit, std::size_t index, const Measurement& timing);

  Recorder* recorder_;
  Pool* pool_;
  const Plan* plan_;
  std::vector<std::string> arm_axes_;
  GroupRunner groups_;
  std::set<Case> limiting_arms_;  ///< Arms that have held a cell to a lesser method.
};

}  // namespace ksweep
