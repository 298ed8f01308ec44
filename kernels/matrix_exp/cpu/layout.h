#pragma once

#include "kernels/matrix_exp/cpu/kernel.h"
#include "kernels/simd.h"

namespace ksweep::kernels::exponential {

/// std::conditional would drop the attribute that makes a vector.
template <typename T, int bytes, bool is_vector>
struct NumbersOf {
  using Type = T;
};
template <typename T, int bytes>
struct NumbersOf<T, bytes, true> {
  using Type [[gnu::vector_size(bytes)]] = T;
};

/// Where the elements of a matrix lie, in rows of vectors. With `across_batch`, a vector holds one
/// element of several matrices. Otherwise it holds neighbours in a row of one matrix, and rows are
/// padded with zeros. A `size` other than zero is the d of every matrix, so that all loops can be
/// unrolled.
template <typename T, int bytes, bool across_batch, int size>
class CpuLayout {
 public:
  using Simd = cpu::Simd<T, bytes>;
  using Vector = NumbersOf<T, bytes, true>::Type;
  using Scalar = NumbersOf<T, bytes, across_batch>::Type;
  struct Matrix {
    T* data;
  };

  static Index pitch_for(Index d) { return across_batch ? d * Simd::width : pitch_of(d); }
  static Index elements_for(Index d) { return (d + diagonal_rows) * pitch_for(d); }

  explicit CpuLayout(Index d)
      : d_(d),
        pitch_(pitch_for(d)),
        vectors_(across_batch ? d : (d + Simd::width - 1) / Simd::width) {}

  [[nodiscard]] Index d() const { return size > 0 ? size : d_; }
  [[nodiscard]] Index pitch() const { return size > 0 ? pitch_for(size) : pitch_; }
  [[nodiscard]] Index row_vectors() const { return size > 0 ? size : vectors_; }

  [[nodiscard]] Vector at(Matrix a, Index i, Index v) const {
    return Simd::load(a.data + (i * pitch()) + (v * Simd::width));
  }
  void put(Matrix a, Index i, Index v, Vector value) const {
    Simd::store(a.data + (i * pitch()) + (v * Simd::width), value);
  }

  static Scalar element_at(const T* row, Index j) {
    if constexpr (across_batch) {
      return Simd::load(row + (j * Simd::width));
    } else {
      return row[j];
    }
  }
  [[nodiscard]] Scalar element(Matrix a, Index i, Index j) const {
    return element_at(a.data + (i * pitch()), j);
  }
  void set_element(Matrix a, Index i, Index j, Scalar value) const {
    if constexpr (across_batch) {
      put(a, i, j, value);
    } else {
      a.data[(i * pitch()) + j] = value;
    }
  }

  static Vector spread(Scalar value) { return value - Vector{}; }

 private:
  Index d_;
  Index pitch_;
  Index vectors_;  ///< In a row.
};

}  // namespace ksweep::kernels::exponential
