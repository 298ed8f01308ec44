#pragma once

#include <ksweep/scenario.h>

#include "harness/worker/timing.h"

namespace ksweep {

/// One backward pass: the gradients of the outputs that took one, what they were propagated to, and
/// what came of it.
struct Backward {
  Tensors seeds;
  Tensors leaves;
  Tensors found;
};

/// The work of "fwd", "bwd" or "fwd_bwd". For "bwd", forward runs outside the loop.
/// `seed` gives the outputs' gradients where the workload has no loss.
TimedWork make_timed_work(const Workload& workload, const std::string& pass, std::int64_t seed,
                          const std::function<void(Backward)>& observe = {});

/// With the floating-point ones marked as wanting gradients. Any graph is cut off, so that a
/// backward pass ends at the inputs, and none has a gradient through another.
Tensors as_leaves(const Tensors& inputs);

Tensors wanting_gradients(Tensors tensors);
/// The outputs that want gradients. Throws Skip if none does.
Tensors roots_of(const Tensors& outputs);

/// Undefined for a leaf that is unused. Nothing accumulates in `.grad`.
Tensors propagate(const Tensors& roots, const Tensors& leaves, const Tensors& seeds,
                  bool retain_graph);

/// All else that backward from `outputs` would reach, such as a module's weights.
Tensors parameters_of(const Tensors& outputs, const Tensors& inputs);

/// One for each of these floating-point outputs.
Tensors random_gradients(const Tensors& outputs, std::int64_t seed);

}  // namespace ksweep
