#pragma once

#include "kernels/householder/cuda/layout.h"
#include "kernels/householder/cuda/warp.h"

namespace ksweep::kernels::cuda {

/// A thread that helps to find the factor by which one reflector is shrunk. See problem.h.
template <typename T>
class ShrinkFinder {
 public:
  __device__ ShrinkFinder(const Shrinking<T>& arguments, double* shared)
      : a_(arguments), of_warps_(shared) {}

  __device__ void forward() {
    const Problem<T>& p = a_.problem;
    const int lanes = a_.layout.lanes;
    const int lane = static_cast<int>(threadIdx.x) % lanes;
    const Index n =
        (static_cast<Index>(blockIdx.x) * (block_threads / lanes)) + (threadIdx.x / lanes);
    const bool exists = n < p.b * p.r;
    T largest = largest_over(32, largest_in(p, n / p.r, n % p.r, exists ? lane : p.d, lanes));
    if (lanes > 32) {
      if (lane % 32 == 0) of_warps_[lane / 32] = largest;
      __syncthreads();
      largest = largest_over(32, static_cast<T>(of_warps_[lane % (block_threads / 32)]));
    }
    if (exists && lane == 0) a_.factors[n] = shrink_factor_for(largest);
  }

  __device__ void backward() { forward(); }

 private:
  const Shrinking<T>& a_;
  double* of_warps_;
};

}  // namespace ksweep::kernels::cuda
