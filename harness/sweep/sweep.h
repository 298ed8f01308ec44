#pragma once

#include "harness/cases/cells.h"
#include "harness/report/progress.h"
#include "harness/sweep/pool.h"
#include "harness/sweep/recorder.h"

namespace ksweep {

/// Its functions are called by one thread at a time.
struct Observer {
  Sink record;
  std::function<void(const Pass&)> begin = [](const Pass&) {};
  /// Takes the progress off the terminal, before something else is printed.
  std::function<void()> pause = [] {};
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

/// The cases of a comparison whose pairs so many replicates leave undecided.
std::set<std::size_t> undecided_cases(const Results& results, std::int64_t replicates);

/// Runs whatever `results` lacks of these cells, in their order, on all the pools at once.
/// Whatever a case does, the sweep goes on. A pool that is lost leaves its cells to the others.
void run_sweep(Results& results, std::vector<Cell> cells, const std::vector<Pool*>& pools,
               const Observer& observer);

}  // namespace ksweep
