#pragma once

#include <ksweep/scenario.h>

#include "harness/worker/timing.h"

namespace ksweep {

/// The work of "fwd", "bwd" or "fwd_bwd". For "bwd", forward runs outside the loop.
/// `seed` gives the outputs' gradients where the workload has no loss.
TimedWork make_timed_work(const Workload& workload, const std::string& pass, std::int64_t seed);

/// `inputs` themselves, or copies for a workload that writes to them.
Tensors arguments_for(const Workload& workload, const Tensors& inputs);

/// Marks the floating-point inputs as wanting gradients.
void require_gradients(const Tensors& inputs);

/// A gradient for each input, undefined for one that takes none and zero for one that is unused.
/// Nothing accumulates in `.grad`.
Tensors input_gradients(const Tensors& outputs, const Tensors& inputs,
                        const Tensors& output_gradients);

/// All else that backward from `outputs` would reach, such as a module's weights.
Tensors parameters_of(const Tensors& outputs, const Tensors& inputs);

/// Random gradients for the floating-point outputs, undefined for the rest.
Tensors random_gradients(const Tensors& outputs, std::int64_t seed);

}  // namespace ksweep
