#pragma once

#include "harness/cases/plan.h"
#include "harness/sweep/pool.h"

namespace ksweep {

/// Cases that are timed in turns: the arms of a comparison, or else a single case.
using Group = std::vector<std::size_t>;

/// Which worker of a pool runs each case of a group. No two of the cases share a worker.
class Slots {
 public:
  Slots(Pool& pool, const Plan& plan, const Settings& settings, const Group& group);

  [[nodiscard]] Worker& worker_for(const Case& point) const {
    return pool_->worker(environment_of(point), slots_.at(point));
  }

 private:
  Pool* pool_;
  std::map<Case, int> slots_;
};

}  // namespace ksweep
