#pragma once

#include "kernels/matrix_exp/cuda/one_matrix.h"
#include "kernels/matrix_exp/cuda/plan.h"

namespace ksweep::kernels::cuda {

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not for the device.

/// The arithmetic of algorithm.h on matrices in one thread's registers.
template <typename T, int d>
class ThreadAlgebra : public OneMatrix<T> {
 public:
  struct Matrix {
    T at[d][d];
    exponential::Diagonal<T> diagonal[d];
  };

  __device__ ThreadAlgebra(const Matrices<T>& result, Index matrix)
      : result_(result), matrix_(matrix) {}

  __device__ static Matrix scratch(int /*i*/) { return {}; }

  __device__ void load(Matrix& out, const Matrices<const T>& from) const {
    each([&](int i, int j) { out.at[i][j] = from(matrix_, i, j); });
  }
  __device__ void store(const Matrix& a) const {
    each([&](int i, int j) { result_(matrix_, i, j) = a.at[i][j]; });
  }
  __device__ void store_squared(const Matrix& x) const {
    each([&](int i, int j) { result_(matrix_, i, j) = i == j ? x.diagonal[i].x : x.at[i][j]; });
  }

  __device__ static T norm(const Matrix& a, T weight) {
    T sums[d] = {};
    T largest = 0;
    each([&](int i, int j) {
      sums[j] += weight * (a.at[i][j] < 0 ? -a.at[i][j] : a.at[i][j]);
      if (i == d - 1 && sums[j] > largest) largest = sums[j];
    });
    return largest;
  }

  __device__ static void scale(Matrix& a, T factor) {
    each([&](int i, int j) { a.at[i][j] *= factor; });
  }
  __device__ static void combine(Matrix& out, T p, const Matrix& a, T q, const Matrix& b) {
    each([&](int i, int j) { out.at[i][j] = (p * a.at[i][j]) + (q * b.at[i][j]); });
  }
  __device__ static void combine(Matrix& out, T p, const Matrix& a, T q, const Matrix& b, T r,
                                 const Matrix& c) {
    each([&](int i, int j) {
      out.at[i][j] = (p * a.at[i][j]) + (q * b.at[i][j]) + (r * c.at[i][j]);
    });
  }

  template <typename... Factors>
  __device__ static void multiply(Matrix& out, const Factors&... factors) {
    each([&](int i, int j) { out.at[i][j] = dot(i, j, factors...); });
  }
  template <typename... Factors>
  __device__ static void multiply_add(Matrix& out, const Matrix& sum, const Factors&... factors) {
    each([&](int i, int j) { out.at[i][j] = dot(i, j, factors...) + sum.at[i][j]; });
  }
  __device__ static void square(Matrix& out, const Matrix& x) {
    each([&](int i, int j) {
      out.at[i][j] = dot(i, j, x, x) + ((x.diagonal[i].x + x.diagonal[j].x) * x.at[i][j]);
    });
  }
  __device__ static void derive_square(Matrix& out, const Matrix& x, const Matrix& dx) {
    each([&](int i, int j) {
      out.at[i][j] =
          (dot(i, j, x, dx, dx, x) + ((x.diagonal[i].x + x.diagonal[j].x) * dx.at[i][j])) / 2;
    });
  }

  template <typename Next>
  __device__ static void set_diagonal(Matrix& out, const Matrix& x, const Next& next) {
#pragma unroll
    for (int i = 0; i < d; ++i) {
      out.diagonal[i] = next(x.diagonal[i], out.at[i][i]);
      out.at[i][i] = 0;
    }
  }

 private:
  template <typename Action>
  __device__ static void each(const Action& action) {
#pragma unroll
    for (int n = 0; n < d * d; ++n) action(n / d, n % d);
  }

  /// An element of a b, plus that of the product of any next two matrices.
  template <typename... Rest>
  __device__ static T dot(int i, int j, const Matrix& a, const Matrix& b, const Rest&... rest) {
    T sum = 0;
    if constexpr (sizeof...(rest) > 0) sum = dot(i, j, rest...);
#pragma unroll
    for (int k = 0; k < d; ++k) sum += a.at[i][k] * b.at[k][j];
    return sum;
  }

  Matrices<T> result_;
  Index matrix_;
};

// NOLINTEND(modernize-avoid-c-arrays)

template <typename T, int d, bool derives>
__device__ void exponentiate_thread(const InThread<T, d, derives>& arguments, double* /*shared*/) {
  const Index matrix = (static_cast<Index>(blockIdx.x) * blockDim.x) + threadIdx.x;
  if (matrix >= arguments.problem.b) return;
  ThreadAlgebra<T, d> algebra{arguments.problem.result, matrix};
  exponential::exponentiate<T, derives>(algebra, arguments.problem);
}

}  // namespace ksweep::kernels::cuda
