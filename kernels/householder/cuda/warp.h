#pragma once

namespace ksweep::kernels::cuda {

/// The sum over each group of `lanes` neighbouring threads. The whole warp must call it.
template <typename T>
__device__ T sum_over(int lanes, T value) {
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(0xFFFFFFFFU, value, distance);
  return value;
}

}  // namespace ksweep::kernels::cuda
