#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "harness/cases/settings.h"

/// What the user's `--sbatch` flags say, and what they leave to us.
namespace ksweep {

using SbatchOptions = std::vector<std::string>;

/// One option each. A flag may hold several, and a value may hold spaces. Throws InputError.
SbatchOptions split_options(const std::vector<std::string>& flags);

/// Whether any option starts with one of the names.
bool gives_any(const SbatchOptions& options, std::initializer_list<const char*> names);

struct CpuRequest {
  std::int64_t count = 0;    ///< For each task. Zero leaves it to the options and to Slurm.
  bool whole_cores = false;  ///< Two threads of one core must not count as two.
};

/// Enough that no thread of a task's workers shares a CPU, with another or with the supervisor.
CpuRequest cpus_for(const Settings& settings, std::int64_t jobs, std::int64_t threads,
                    const SbatchOptions& options);

}  // namespace ksweep
