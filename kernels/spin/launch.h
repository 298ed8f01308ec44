#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace ksweep::kernels {

/// Launches one thread that does nothing for so long.
cudaError_t launch_spin(cudaStream_t stream, std::int64_t nanoseconds);

}  // namespace ksweep::kernels
