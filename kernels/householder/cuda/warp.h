#pragma once

#include "kernels/householder/problem.h"

namespace ksweep::kernels::cuda {

/// The sum over each group of `lanes` neighbouring threads. The whole warp must call it.
template <typename T>
__device__ T sum_over(int lanes, T value) {
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(0xFFFFFFFFU, value, distance);
  return value;
}

/// Likewise, the largest magnitude.
template <typename T>
__device__ T largest_over(int lanes, T value) {
  value = value < 0 ? -value : value;
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    const T other = __shfl_xor_sync(0xFFFFFFFFU, value, distance);
    value = other > value ? other : value;
  }
  return value;
}

/// The largest magnitude in every `step`-th row of a column of V, from `first` on.
template <typename T>
__device__ T largest_in(const Problem<T>& p, Index matrix, Index column, Index first, int step) {
  T largest = 0;
  for (Index row = first; row < p.d; row += step) {
    const T element = p.v(matrix, row, column);
    largest = element > largest ? element : (-element > largest ? -element : largest);
  }
  return largest;
}

}  // namespace ksweep::kernels::cuda
