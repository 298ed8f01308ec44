#pragma once

#include <cuda_runtime_api.h>

namespace ksweep {

/// Launches an empty kernel, which fails if this build holds no code for the current GPU.
cudaError_t launch_probe(cudaStream_t stream);

}  // namespace ksweep
