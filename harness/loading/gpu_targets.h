#pragma once

#include "harness/process/installation.h"

/// The flags that tell nvcc which GPUs to compile for.
namespace ksweep {

/// Takes -gencode, -arch and -code, in any spelling, out of the command, and returns them.
Command extract_targets(Command& command);

/// What to try, in order, if code has instructions that one of `targets` lacks: those of the
/// targets and the `spares` that are for one model, such as sm_90a, together and then each alone.
std::vector<Command> narrower_targets(const Command& targets, const Command& spares);

}  // namespace ksweep
