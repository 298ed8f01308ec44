#pragma once

#include "kernels/matrix_exp/algorithm.h"

namespace ksweep::kernels::cuda {

/// The part of algorithm.h's arithmetic that is the same wherever a thread sees one matrix, and
/// nothing is saved.
template <typename T>
struct OneMatrix {
  using Scalar = T;

  template <typename Matrix>
  __device__ static Matrix stage(int /*k*/, const Matrix& spare) {
    return spare;
  }
  __device__ static bool is_saved(int /*k*/) { return false; }
  __device__ static T choose(bool condition, T chosen, T other) {
    return condition ? chosen : other;
  }
  __device__ static exponential::Halvings<T> halvings(T norm, T limit, T shrink) {
    return exponential::count_halvings(norm, limit, shrink, [](bool holds) { return holds; });
  }
  __device__ static void agree_on(exponential::Halvings<T>& /*halvings*/) {}
  __device__ static int most(T count) { return static_cast<int>(count); }
  template <typename Matrix>
  __device__ static void keep_finished(Matrix& /*out*/, const Matrix& /*old*/, bool /*done*/) {}
};

}  // namespace ksweep::kernels::cuda
