#pragma once

#include "harness/cases/values.h"
#include "harness/sweep/pool.h"

namespace ksweep::autotune {

/// Runs each work that `known` lacks, to find the kernels that it launches and a configuration of
/// each with which it runs. Gives the plan with their candidates. `picks` are those of a script.
/// Throws InputError if there is nothing to tune.
Plan survey_kernels(const Plan& plan, Autotuning known, const std::vector<AxisText>& picks,
                    Pool& pool);

}  // namespace ksweep::autotune
