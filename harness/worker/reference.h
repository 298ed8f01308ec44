#pragma once

#include <ksweep/scenario.h>

#include "harness/worker/comparison.h"

/// Judges a workload's answers by its reference. docs/measuring.md gives the rules.
namespace ksweep {

/// One call of a workload.
struct Submission {
  Tensors inputs;  ///< As they were before it.
  Tensors outputs;
  Tensors seeds;  ///< The outputs' gradients; empty in a forward pass.
  Tensors gradients;
  bool tf32 = false;
  at::Device device = at::kCPU;
};

Findings judge(const Submission& submission, const Workload& workload);

/// Judges again, at several times the cost, allowing for a reference that is random or that
/// amplifies the rounding of its inputs. `prepare` makes the workload anew.
Findings hear_appeal(const Submission& submission, const Workload& workload,
                     const std::function<Workload()>& prepare, Inputs& random);

}  // namespace ksweep
