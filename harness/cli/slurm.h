#pragma once

#include "harness/cli/installation.h"
#include "harness/cli/sbatch_options.h"

namespace ksweep::cli {

struct Submission {
  Command run;  ///< All but --shard.
  std::filesystem::path working_directory;
  std::filesystem::path output;  ///< Absolute.
  std::int64_t shards = 1;
  SbatchOptions options;  ///< The user's.
  CpuRequest cpus;
};

struct Script {
  std::string text;
  Command flags;  ///< For sbatch's command line, since no line of the text could hold them.
};

/// A task for each shard. Run again, by a requeue or by hand, a task resumes.
Script array_script(const Submission& submission);
/// Writes results.pth, however the tasks ended.
Script export_script(const Submission& submission);

}  // namespace ksweep::cli
