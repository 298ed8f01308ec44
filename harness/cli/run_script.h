#pragma once

#include "harness/cli/run_spec.h"

namespace ksweep::cli {

/// `ksweep run --script`. It returns the exit status.
int run_script(PlannedRun& run, const std::filesystem::path& output, const RunOptions& options);

}  // namespace ksweep::cli
