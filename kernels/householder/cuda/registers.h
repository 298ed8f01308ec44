#pragma once

#include "kernels/householder/cuda/layout.h"
#include "kernels/householder/cuda/warp.h"

namespace ksweep::kernels::cuda {

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array has no device functions.

/// The thread that holds one row of a tiny matrix. Loops over the reflectors are unrolled, so that
/// the arrays are registers. Backward repeats forward, which costs less than to keep Z.
///
/// A thread without a row holds zeros, and makes every shuffle.
template <typename T>
class Row {
  static constexpr int most = RegisterLayout::most_columns;

 public:
  __device__ Row(const InRegisters<T>& arguments, double* /*shared*/)
      : p_(arguments.problem),
        lanes_(arguments.layout.lanes),
        r_(static_cast<int>(p_.r)),
        row_(static_cast<int>(threadIdx.x) % lanes_),
        matrix_((static_cast<Index>(blockIdx.x) * (block_threads / lanes_)) +
                (threadIdx.x / lanes_)),
        exists_(matrix_ < p_.b && row_ < p_.d) {
#pragma unroll
    for (int i = 0; i < most; ++i) {
      if (i >= r_) continue;
      const T factor = shrink_factor(i);
      v_[i] = exists_ ? p_.v(matrix_, row_, i) * (row_ > i ? factor : 1) : 0;
      const T norm = p_.has_tau() ? 1 : sum_over(lanes_, v_[i] * v_[i]);
      if (exists_) tau_[i] = p_.has_tau() ? p_.tau(matrix_, 0, i) : 2 / norm;
    }
  }

  __device__ void forward() {
    for (int j = 0; j < r_; ++j) {
      const T x = reflect_identity(j);
      if (exists_) p_.q(matrix_, row_, j) = x;
    }
  }

  __device__ void backward() {
    T sums[most] = {};
    T dtau[most] = {};
    for (int j = 0; j < r_; ++j) {
      reflect_identity(j);
      T g = exists_ ? p_.dq(matrix_, row_, j) : 0;
#pragma unroll
      for (int i = 0; i < most; ++i) {
        if (i > j) continue;
        const T y = sum_over(lanes_, v_[i] * g);
        dtau[i] -= y * z_[i];
        sums[i] += (z_[i] * g) + (y * x_[i]);
        g -= tau_[i] * y * v_[i];
      }
    }
#pragma unroll
    for (int i = 0; i < most; ++i) {
      if (i >= r_) continue;
      const T factor = shrink_factor(i);  // Keeping it would take too many registers.
      if (!exists_) continue;
      if (!p_.has_tau()) sums[i] += tau_[i] * dtau[i] * v_[i];
      if (p_.has_tau() && row_ == 0) p_.dtau(matrix_, 0, i) = dtau[i];
      p_.dvectors(matrix_, row_, i) = row_ > i ? -tau_[i] * sums[i] * factor : 0;
    }
  }

 private:
  [[nodiscard]] __device__ T shrink_factor(int i) const {
    if (p_.has_tau()) return 1;
    return shrink_factor_for(largest_over<T>(lanes_, exists_ ? p_.v(matrix_, row_, i) : 0));
  }

  /// This row of column j of Q. It leaves what each reflector saw in `x_` and `z_`.
  __device__ T reflect_identity(int j) {
    T x = row_ == j ? 1 : 0;
#pragma unroll
    for (int i = most - 1; i >= 0; --i) {
      if (i > j) continue;
      x_[i] = x;
      z_[i] = i == j ? 1 : sum_over(lanes_, v_[i] * x);
      x -= tau_[i] * z_[i] * v_[i];
    }
    return x;
  }

  const Problem<T>& p_;
  int lanes_;
  int r_;
  int row_;
  Index matrix_;
  bool exists_;
  T v_[most] = {};
  T tau_[most] = {};
  T x_[most] = {};
  T z_[most] = {};
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace ksweep::kernels::cuda
