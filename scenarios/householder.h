#pragma once

#include <ksweep/scenario.h>

#include "scenarios/householder_check.h"

namespace ksweep::scenarios {

using HouseholderKernel =
    std::function<at::Tensor(const at::Tensor& vectors, const at::Tensor& tau)>;

/// Times `kernel` on b x d x r unit lower vectors, with tau = 2 / |v|^2 inside the clock.
Workload reflect(const HouseholderKernel& kernel, Tau tau, const Params& params, Inputs& inputs);

Scenario householder();

}  // namespace ksweep::scenarios
