#pragma once

#include "harness/cluster/sbatch_options.h"
#include "harness/process/installation.h"

namespace ksweep {

struct Submission {
  Command run;  ///< All but --shard.
  std::filesystem::path working_directory;
  std::filesystem::path output;  ///< Absolute.
  std::int64_t shards = 1;
  SbatchOptions options;  ///< The user's.
  CpuRequest cpus;
};

struct BatchScript {
  std::string text;
  Command flags;  ///< For sbatch's command line, since no line of the text could hold them.
};

/// A task for each shard. Run again, by a requeue or by hand, a task resumes.
BatchScript array_script(const Submission& submission);
/// Writes results.pth, however the tasks ended.
BatchScript export_script(const Submission& submission);

/// The most, up to those wanted, that Slurm would give. It may queue a job that asks for more than
/// any node has, and leave it pending for good.
CpuRequest fit_cpus(const std::filesystem::path& sbatch, Submission trial,
                    const std::filesystem::path& file);
/// Returns the job's id.
std::string queue(Command sbatch, const BatchScript& script, const std::filesystem::path& file,
                  const std::string& remedy);

}  // namespace ksweep
