#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define KSWEEP_HOST_DEVICE __host__ __device__
#else
#define KSWEEP_HOST_DEVICE
#endif

/// What our kernels see: pointers, sizes and strides, and nothing of PyTorch.
///
/// Column j of Q is x = H_0 ... H_j e_j, and no column depends on another. Forward applies the
/// reflectors from the last down, and keeps each z_ij = v_i . x. For the gradient g of that column,
/// backward applies them from the first up, which gives each y_ij = v_i . g. Then
///
///     dtau_i = -sum_j y_ij z_ij        dv_i = -tau_i sum_j (z_ij g + y_ij x),
///
/// with g and x as reflector i saw them. Nothing divides by tau or undoes a reflector. Where tau_i
/// is 2 / |v_i|^2, dv_i gains -tau_i^2 dtau_i v_i.
///
/// As matrix products, with D = diag(tau), Z and Y upper triangular, and W the upper triangle of
/// Y Z^T made symmetric:
///
///     Q = E - V D Z        dtau = -diag(W)        dV = -(dQ Z^T + E Y^T - V D W) D.
///
/// The diagonal of W is that gain, so it counts in dV only where tau is not given.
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

/// b matrices of d x r, with 1 <= r <= d. Forward writes `q` and `saved`. Backward reads `saved`
/// and `dq`, and writes `dvectors` and `dtau`. All that is written is contiguous.
template <typename T>
struct Problem {
  Index b;
  Index d;
  Index r;
  Matrices<const T> vectors;
  Matrices<const T> tau;  ///< Of one row each, as is `dtau`. Both are null for 2 / |v|^2.
  Matrices<T> saved;      ///< r x r each. It holds Z, in an order that is the kernel's own.
  Matrices<T> q;
  Matrices<const T> dq;
  Matrices<T> dvectors;
  Matrices<T> dtau;

  [[nodiscard, gnu::always_inline]] KSWEEP_HOST_DEVICE bool has_tau() const {
    return tau.data != nullptr;
  }

  /// An element of V, which has ones on its diagonal and zeros above.
  [[nodiscard, gnu::always_inline]] KSWEEP_HOST_DEVICE T v(Index matrix, Index row,
                                                           Index column) const {
    return row > column ? vectors(matrix, row, column) : static_cast<T>(row == column);
  }
};

struct Shape {
  Index b = 0;
  Index d = 0;
  Index r = 0;
  Index element_bytes = 0;
};

enum class Direction : std::uint8_t { forward, backward };

}  // namespace ksweep::kernels
