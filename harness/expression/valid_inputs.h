#pragma once

#include "harness/core/call.h"

namespace ksweep {

/// A recording has the shapes of a call's tensors, and at most the range of its integers. This
/// gives a bound call values that its operator accepts: indices within bounds, positive variances,
/// and saved statistics in the dtype that the device's kernel keeps them in. Throws InputError.
void make_inputs_valid(Call& call, bool on_cpu);

}  // namespace ksweep
