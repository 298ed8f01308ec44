#pragma once

#include "harness/cases/plan.h"
#include "harness/process/launch.h"
#include "profiling/nsight/counters.h"

namespace ksweep {

/// The command that runs one call of a case for a profiler around it.
Command replay_command(const std::string& directory, const Grid& grid, const Case& point,
                       const std::string& device);

/// The path of ncu, nsys or compute-sanitizer. Throws MachineError with the remedy.
std::filesystem::path find_nsight(const std::string& tool);

/// Adds Nsight Compute's figures to a timed record, from a process of its own.
using CountRecord = std::function<void(Record&, const std::string& device)>;

/// For `--counters`. Throws InputError for a `--counter` that the GPU is known to lack.
CountRecord counter_reader(const Plan& plan, const std::filesystem::path& directory);

}  // namespace ksweep
