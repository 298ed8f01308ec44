#pragma once

#include "harness/cli/installation.h"

namespace ksweep::cli {

struct Submission {
  Command run;  ///< All but --shard.
  std::filesystem::path working_directory;
  std::filesystem::path output;  ///< Absolute.
  std::int64_t shards = 1;
  std::vector<std::string> options;  ///< The user's, for sbatch.
};

/// A task for each shard. Run again, by a requeue or by hand, a task resumes.
std::string array_script(const Submission& submission);
/// Writes results.pth, however the tasks ended.
std::string export_script(const Submission& submission);

}  // namespace ksweep::cli
