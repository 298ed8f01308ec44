#pragma once

#include "tests/simulated_gpu/gpu.h"

namespace ksweep::simulated {

/// Gives a launch its duration, and if the kernel is one of ours, its effect.
void model_kernel(Work& launch, void** arguments);

}  // namespace ksweep::simulated
