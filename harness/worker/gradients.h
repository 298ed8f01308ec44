#pragma once

#include <ksweep/scenario.h>

#include "harness/protocol/checks.h"
#include "harness/worker/passes.h"

/// The gradients of an answer, and the pairing of two answers' parameters.
namespace ksweep {

struct Gradients {
  Tensors of_outputs;  ///< For the floating-point ones.
  Tensors of_inputs;   ///< Undefined for one that takes none.
  Tensors of_parameters;
  Tensors parameters;
};

Tensors inexact_of(Tensors outputs);

/// A leaf that backward did not reach has zeros.
Gradients gather(Tensors of_outputs, const Tensors& inputs, const Backward& backward);

/// Nothing accumulates in `.grad`.
Gradients differentiate(const Tensors& outputs, const Tensors& inputs, const Tensors& of_outputs,
                        bool retain_graph = false);

/// Puts `theirs` in the order of ours, and returns the places that have no partner. Of parameters
/// with equal values, such as new biases, that with the nearest gradient is taken.
protocol::Places pair_parameters(Gradients& theirs, const Gradients& ours);

}  // namespace ksweep
