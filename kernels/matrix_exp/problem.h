#pragma once

#include "kernels/matrices.h"

namespace ksweep::kernels::exponential {

/// Beside its d rows, a matrix that is being squared has two for its diagonal. See algorithm.h.
inline constexpr int diagonal_rows = 2;

/// b matrices of d x d. The result is exp(a), or else the derivative of exp at a in a direction.
template <typename T>
struct Problem {
  Index b;
  Index d;
  Matrices<const T> a;
  Matrices<const T> direction;  ///< Null for exp(a).
  Matrices<T> result;
  /// For each matrix, the first `stages` matrices that are squared, one below the other. The row
  /// after them starts with how A^2 was scaled. exp writes them, and its derivative reads them.
  Matrices<T> saved;
  int stages;

  [[nodiscard, gnu::always_inline]] KSWEEP_HOST_DEVICE bool derives() const {
    return direction.data != nullptr;
  }
};

enum class Path : std::uint8_t {
  best,
  lanes,      ///< On the CPU, with a matrix in each lane of a vector.
  tiles,      ///< On the CPU, with register-blocked products of one matrix.
  blas,       ///< In ATen's operators, on any device.
  registers,  ///< On a GPU, with a matrix for each thread.
  shared,     ///< On a GPU, with a matrix for each block.
};

}  // namespace ksweep::kernels::exponential
