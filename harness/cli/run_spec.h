#pragma once

#include "harness/cli/commands.h"
#include "harness/plan/spec.h"

namespace ksweep::cli {

/// The spec that WHAT names, overridden by the flags.
Spec make_spec(const RunOptions& options);

}  // namespace ksweep::cli
