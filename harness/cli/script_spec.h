#pragma once

#include "harness/cases/spec.h"
#include "harness/cli/commands.h"

namespace ksweep::cli {

/// Applies --script, --timer and --reference to a spec that has all the other flags. Throws
/// InputError for a flag that a script cannot take.
void apply_script_flags(Spec& spec, const RunOptions& options);

}  // namespace ksweep::cli
