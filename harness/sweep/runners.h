#pragma once

#include <deque>
#include <list>

#include "harness/checking/scratch_file.h"
#include "harness/sweep/cell_runner.h"
#include "harness/sweep/sweep.h"

namespace ksweep {

/// "replicate 2 of 5", or "replicate 6, for the undecided". `number` counts from 0.
std::string pass_title(const char* noun, std::int64_t number, const Settings& settings);

/// A CellRunner for each pool, with one Recorder.
class Runners {
 public:
  using Task = std::function<void(CellRunner& runner, std::size_t number)>;

  Runners(Results& results, const std::vector<Pool*>& pools, const Observer& observer);

  /// Does the tasks 0 to count - 1 on all the pools at once, and then ends their workers. A pool
  /// that is lost leaves its tasks to the others.
  void share(std::size_t count, const Task& task);

  /// The same with a task for each of these cells, once the observer knows what is finished.
  void run_pass(Pass pass, const std::vector<Cell>& cells, const Task& task);

  Recorder& recorder() { return recorder_; }

 private:
  void drain(const Task& task);
  void work(CellRunner& runner, const Task& task);

  const Observer* observer_;
  Recorder recorder_;
  /// In a tuning, the workers share their references' answers through it.
  std::optional<ScratchFile> references_;
  std::list<CellRunner> runners_;
  std::mutex mutex_;
  std::deque<std::size_t> queue_;
  std::vector<std::pair<const CellRunner*, std::string>> lost_;
  std::exception_ptr fatal_;
};

}  // namespace ksweep
