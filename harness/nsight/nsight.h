#pragma once

#include <set>

#include "harness/cases/plan.h"
#include "harness/process/launch.h"
#include "profiling/nsight/counters.h"

namespace ksweep {

/// The command that runs one call of a case for a profiler around it.
Command replay_command(const std::string& directory, const Grid& grid, const Case& point,
                       const std::string& device);

/// The path of ncu or nsys. Throws MachineError with the remedy.
std::filesystem::path find_nsight(const std::string& tool);

/// Runs cases of a run under Nsight Compute, for `--counters`.
class CounterReader {
 public:
  /// Throws InputError for a `--counter` that the GPU is known to lack.
  CounterReader(const Plan& plan, std::filesystem::path directory);
  void operator()(Record& record, const std::string& device);

 private:
  [[nodiscard]] std::filesystem::path scratch(const std::string& name) const;
  [[nodiscard]] profiling::Counts measure(const Case& point, const std::string& device) const;

  const Plan* plan_;
  std::filesystem::path directory_;
  std::filesystem::path ncu_;
  std::string host_;
  std::vector<profiling::Counter> counters_;
  std::set<std::string> metrics_;  ///< Less those that the GPU lacks, one of which can fail all.
  std::string denial_;
};

}  // namespace ksweep
