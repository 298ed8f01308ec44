#pragma once

#include "harness/cli/run_spec.h"

namespace ksweep::cli {

/// What a task's need of CPUs depends on.
struct TaskSize {
  Settings settings;
  std::int64_t jobs = 1;
  std::int64_t threads = 1;
};

/// Refuses what every task would, so that bad input shows now and not after a night in the queue.
/// If the scenario's file may need a GPU to load, it warns and leaves the rest to the tasks.
TaskSize check_before_queueing(const RunOptions& options, const Interrupts& interrupts);

}  // namespace ksweep::cli
