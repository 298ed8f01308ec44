#pragma once

#include <map>

#include "harness/process/worker.h"

namespace ksweep {

/// The best rates that a device reaches in PyTorch's own `mm` and `sum`. Each is measured when a
/// case first needs it, with that case's threads and in its arithmetic.
class Peaks {
 public:
  /// Keeps the peaks of an earlier record, so that a resumed run has one scale.
  void observe(const Record& record, const Case& parameters);
  /// Gives a timed record the peaks for the counts that it has. `best` is the run's --method.
  void add_to(Record& record, const Case& parameters, Worker& worker, Method best);

 private:
  std::map<Case, std::optional<double>> flops_;
  std::map<Case, std::optional<double>> bytes_;
};

}  // namespace ksweep
