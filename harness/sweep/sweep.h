#pragma once

#include "harness/cases/cells.h"
#include "harness/sweep/pool.h"
#include "harness/sweep/recorder.h"

namespace ksweep {

/// One time through the cases. A run without replicates is a single pass.
struct Pass {
  std::int64_t replicate = 0;
  std::size_t cases = 0;
  std::size_t finished = 0;  ///< Before it began, with these outcomes.
  OutcomeCounts counts;
  std::string stage;  ///< Of a tuning, in words. Only records of `replicate` count as its progress.
  std::optional<Nanos> limit;  ///< After which it ends, whatever is left.
};

/// Its functions are called by one thread at a time.
struct Observer {
  Sink record;
  std::function<void(const Pass&)> begin = [](const Pass&) {};
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

/// Runs whatever `results` lacks of these cells, in their order, on all the pools at once.
/// Whatever a case does, the sweep goes on. A pool that is lost leaves its cells to the others.
void run_sweep(Results& results, std::vector<Cell> cells, const std::vector<Pool*>& pools,
               const Observer& observer);

}  // namespace ksweep
