#pragma once

#include <ksweep/scenario.h>

#include "harness/device/device.h"

namespace ksweep {

/// The timed work of "fwd", "bwd" or "fwd_bwd". For "bwd" this runs forward, once, now.
/// `random` supplies the outputs' gradients where the workload has no loss.
Loop make_loop(const Workload& workload, const std::string& pass, Inputs& random);

/// Marks the floating-point inputs as wanting gradients.
void require_gradients(const Tensors& inputs);

/// A gradient for each input, undefined for one that takes none and zero for one that is unused.
/// Nothing accumulates in `.grad`.
Tensors input_gradients(const Tensors& outputs, const Tensors& inputs,
                        const Tensors& output_gradients);

/// Random gradients for the outputs that take one, undefined for the rest.
Tensors random_gradients(const Tensors& outputs, Inputs& random);

}  // namespace ksweep
