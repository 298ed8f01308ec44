#pragma once

#include "harness/sweep/kernel_arms.h"
#include "harness/sweep/sweep.h"

/// What `tune --over autotune` does before its race.
namespace ksweep::autotune {

/// Checks each candidate at these shapes that `results` has no verdict on. With `time_each`, a
/// shape gets no new candidate after so long.
void check_candidates(Results& results, const std::vector<std::size_t>& shapes,
                      std::optional<Nanos> time_each, KernelArms& arms,
                      const std::vector<Pool*>& pools, const Observer& observer);

/// Has Triton's own autotuner pick among the candidates that ran. Each launch is then held at that
/// pick, or else at a candidate that is right.
Autotuning with_tritons_picks(const Results& results, KernelArms& arms, Pool& pool);

/// For the race and the confirmation. Work with no reference keeps the verdict of its vote.
ArmChange change_after_checks(const Results& results, KernelArms& arms);

}  // namespace ksweep::autotune
