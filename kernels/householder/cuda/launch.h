#pragma once

#include <cuda_runtime_api.h>

#include "kernels/householder/problem.h"

namespace ksweep::kernels::cuda {

/// One launch, which waits for nothing and allocates nothing. The layout must fit the device's
/// shared memory, and b must be from 1 to 2^31 - 1.
template <typename T>
cudaError_t launch(const Problem<T>& problem, Direction direction, cudaStream_t stream);

}  // namespace ksweep::kernels::cuda
