#pragma once

#include <cstdint>

/// What the fused kernels see: pointers, sizes and strides, and nothing of PyTorch.
///
/// Column j of Q is x = H_0 ... H_j e_j, and no column depends on another. Forward applies the
/// reflectors from the last down, and keeps each z_ij = v_i . x. For the gradient g of that column,
/// backward applies them from the first up, which gives each y_ij = v_i . g. Then
///
///     dtau_i = -sum_j y_ij z_ij        dv_i = -tau_i sum_j (z_ij g + y_ij x),
///
/// with g and x as reflector i saw them. Nothing divides by tau or undoes a reflector.
namespace ksweep::kernels {

/// A batch of matrices, with strides in elements.
template <typename T>
struct Matrices {
  T* data;
  std::int64_t batch_stride;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

/// b matrices of d x r, with 1 <= r <= d. Forward writes `q` and `z`. Backward reads `z` and `dq`,
/// and writes `dvectors` and `dtau`.
template <typename T>
struct Problem {
  std::int64_t b;
  std::int64_t d;
  std::int64_t r;
  Matrices<const T> vectors;
  Matrices<const T> tau;  ///< Of one row each, as is `dtau`.
  Matrices<T> z;          ///< r x r, contiguous and upper triangular, as in wy.h.
  Matrices<T> q;
  Matrices<const T> dq;
  Matrices<T> dvectors;
  Matrices<T> dtau;
};

enum class Direction : std::uint8_t { forward, backward };

}  // namespace ksweep::kernels
