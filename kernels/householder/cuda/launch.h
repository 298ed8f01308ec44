#pragma once

#include <cuda_runtime_api.h>

#include "kernels/householder/cuda/layout.h"
#include "kernels/householder/cuda/steps.h"

/// Each is one launch, which waits for nothing and allocates nothing.
namespace ksweep::kernels::cuda {

/// The layout must fit the device.
template <typename T>
cudaError_t launch(const Fused<T>& kernel, Direction direction, cudaStream_t stream);

template <typename T>
cudaError_t launch(const Step<T>& step, cudaStream_t stream);

}  // namespace ksweep::kernels::cuda
