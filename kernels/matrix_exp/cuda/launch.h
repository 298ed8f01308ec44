#pragma once

#include <cuda_runtime_api.h>

#include "kernels/matrix_exp/cuda/plan.h"

namespace ksweep::kernels::cuda {

/// One launch, which waits for nothing and allocates nothing.
template <typename T>
cudaError_t launch(const ExponentialLaunch<T>& plan, cudaStream_t stream);

}  // namespace ksweep::kernels::cuda
