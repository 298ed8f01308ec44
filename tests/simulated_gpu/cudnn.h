#pragma once

#include <torch/library.h>

namespace ksweep::simulated {

/// Replaces the CUDA kernels of the operators that call cuDNN for convolutions and for attention.
void simulate_cudnn(torch::Library& library);

}  // namespace ksweep::simulated
