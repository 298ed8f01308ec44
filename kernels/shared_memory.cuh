#pragma once

#include <cuda_runtime.h>

namespace ksweep::kernels::cuda {

/// A kernel must ask for over 48 KiB before its launch.
template <typename Kernel>
void allow_shared_memory(Kernel* kernel, std::size_t bytes) {
  if (bytes > 48 << 10) {
    // Always the most, so that two threads with different shapes cannot lower it for each other.
    int device = 0;
    int most = 0;
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
  }
}

}  // namespace ksweep::kernels::cuda
