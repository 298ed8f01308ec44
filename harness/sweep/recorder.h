#pragma once

#include <functional>
#include <mutex>

#include "harness/cases/pruner.h"
#include "harness/journal/results.h"

namespace ksweep {

/// Takes a record as soon as it is known. One that `replaces` another was timed anew, to share a
/// method or its rounds with the other arms.
using Sink = std::function<void(const Record& record, bool replaces)>;

/// Throws MachineError if the run has any of them with other contents.
void require_same_code(const Results& results, const std::vector<Source>& sources);

/// What a sweep knows so far. All pools share it.
class Recorder {
 public:
  Recorder(Results& results, Sink sink);

  [[nodiscard]] const Plan& plan() const { return results_->header.plan; }

  /// The case's record in that replicate, or else its failure in any other, after which it is not
  /// run again.
  [[nodiscard]] std::optional<Record> find(std::size_t index, Turn turn) const;
  /// Those of every replicate, in order.
  [[nodiscard]] std::vector<Record> records_of(std::size_t index) const;
  void require_same_code(const std::vector<Source>& sources) const;
  void commit(std::size_t index, Record record);

  /// Calls `action` with the pruner, while no other pool can.
  template <typename Action>
  auto with_pruner(const Action& action) {
    const std::scoped_lock lock{mutex_};
    return action(pruner_);
  }

 private:
  mutable std::mutex mutex_;
  Results* results_;
  Sink sink_;
  Pruner pruner_;
};

}  // namespace ksweep
