#pragma once

#include "harness/cli/run_spec.h"

namespace ksweep::cli {

/// `ksweep tune --over autotune`. Returns the exit status.
int tune_kernels(PlannedRun& run, const RunOptions& options);

}  // namespace ksweep::cli
