#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define KSWEEP_HOST_DEVICE __host__ __device__
#else
#define KSWEEP_HOST_DEVICE
#endif

/// What our kernels see: pointers, sizes and strides, and nothing of PyTorch.
namespace ksweep::kernels {

using Index = std::int64_t;

/// A batch of matrices, with strides in elements.
template <typename T>
struct Matrices {
  T* data;
  Index batch_stride;
  Index row_stride;
  Index column_stride;

  [[nodiscard, gnu::always_inline]] KSWEEP_HOST_DEVICE T& operator()(Index matrix, Index row,
                                                                     Index column) const {
    return data[(matrix * batch_stride) + (row * row_stride) + (column * column_stride)];
  }
};

}  // namespace ksweep::kernels
