#pragma once

#include "kernels/matrix_exp/cpu/layout.h"

namespace ksweep::kernels::exponential {

// NOLINTBEGIN(modernize-avoid-c-arrays): see simd.h.

/// The matrix products of algorithm.h, in tiles that stay in registers.
template <typename T, int bytes, bool across_batch, int size>
class CpuProducts : public CpuLayout<T, bytes, across_batch, size> {
  using Base = CpuLayout<T, bytes, across_batch, size>;

 public:
  using Base::Base, Base::d, Base::pitch, Base::row_vectors, Base::element_at, Base::spread;
  using typename Base::Matrix, typename Base::Simd, typename Base::Vector;

  [[gnu::always_inline]] void multiply(Matrix out, Matrix a, Matrix b, Matrix c = {},
                                       Matrix e = {}) const {
    run({.out = out, .left = {a, c}, .right = {b, e}});
  }

  [[gnu::always_inline]] void multiply_add(Matrix out, Matrix sum, Matrix a, Matrix b,
                                           Matrix c = {}, Matrix e = {}) const {
    run({.out = out, .left = {a, c}, .right = {b, e}, .sum = sum});
  }

  [[gnu::always_inline]] void square(Matrix out, Matrix x) const {
    run({.out = out, .left = {x}, .right = {x}, .sum = x, .diagonal = x});
  }

  [[gnu::always_inline]] void derive_square(Matrix out, Matrix x, Matrix dx) const {
    run({.out = out, .left = {x, dx}, .right = {dx, x}, .sum = dx, .diagonal = x, .weight = 0.5});
  }

 private:
  // A tile of a product stays in 12 of the 16 registers that every instruction set has.
  static constexpr int tile_rows = across_batch ? 3 : 6;
  static constexpr int tile_vectors = across_batch ? 4 : 2;

  /// out = weight (left[0] right[0] + left[1] right[1] + sum). With a `diagonal`, each element of
  /// `sum` counts x_i + x_j times. All but the first product may be null.
  struct Product {
    Matrix out;
    Matrix left[2];
    Matrix right[2];
    Matrix sum;
    Matrix diagonal;
    T weight = 1;
  };

  template <int rows, int vectors>
  [[gnu::always_inline]] void finish(const Product& product, Index i, Index v,
                                     const Vector (&sums)[rows][vectors]) const {
    // Copies, which the stores below cannot be taken to change.
    const Index step = pitch();
    const Index corner = (i * step) + (v * Simd::width);
    T* const out = product.out.data + corner;
    const T* const sum = product.sum.data;
    const T* const x =
        product.diagonal.data == nullptr ? nullptr : product.diagonal.data + (d() * step);
    const T weight = product.weight;
#pragma GCC unroll 8
    for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
      for (int c = 0; c < vectors; ++c) {
        const Index place = (r * step) + (c * Simd::width);
        Vector value = sums[r][c];
        if (x != nullptr) {
          const Vector times =
              spread(element_at(x, i + r)) + Simd::load(x + ((v + c) * Simd::width));
          value = weight * (value + (times * Simd::load(sum + corner + place)));
        } else if (sum != nullptr) {
          value += Simd::load(sum + corner + place);
        }
        Simd::store(out + place, value);
      }
    }
  }

  template <int rows, int vectors>
  [[gnu::always_inline]] void tile(const Product& product, Index i, Index v) const {
    Vector sums[rows][vectors] = {};
    const Index step = pitch();
    for (int term = 0; term < 2 && product.left[term].data != nullptr; ++term) {
      const T* const left = product.left[term].data + (i * step);
      const T* right = product.right[term].data + (v * Simd::width);
#pragma GCC unroll 4
      for (Index k = 0, end = d(); k < end; ++k, right += step) {
#pragma GCC unroll 8
        for (int r = 0; r < rows; ++r) {
          const Vector factor = spread(element_at(left + (r * step), k));
#pragma GCC unroll 4
          for (int c = 0; c < vectors; ++c)
            sums[r][c] += factor * Simd::load(right + (c * Simd::width));
        }
      }
    }
    finish(product, i, v, sums);
  }

  /// A tile of so many rows and vectors, which are at most the template's.
  template <int most_rows = tile_rows, int most_vectors = tile_vectors>
  [[gnu::always_inline]] void tile_of(Index rows, Index vectors, const Product& product, Index i,
                                      Index v) const {
    if constexpr (most_vectors > 1) {
      if (vectors < most_vectors)
        return tile_of<most_rows, most_vectors - 1>(rows, vectors, product, i, v);
    }
    if constexpr (most_rows > 1) {
      if (rows < most_rows)
        return tile_of<most_rows - 1, most_vectors>(rows, vectors, product, i, v);
    }
    tile<most_rows, most_vectors>(product, i, v);
  }

  /// How much of what is left the next tile takes. Two even tiles hide more latency than a whole
  /// one and a sliver.
  static Index next_share(Index left, Index most) {
    return left >= 2 * most ? most : (left > most ? (left + 1) / 2 : left);
  }

  [[gnu::always_inline]] void run(const Product& product) const {
    if constexpr (size == 0) {
      run_tiles(product);
    } else {
      constexpr int rows = size == 4 ? 2 : size;
      for (int i = 0; i < size; i += rows) tile<rows, size>(product, i, 0);
    }
  }

  [[gnu::noinline]] void run_tiles(const Product& product) const {
    for (Index v = 0, vectors = 0; v < row_vectors(); v += vectors) {
      vectors = next_share(row_vectors() - v, tile_vectors);
      for (Index i = 0, rows = 0; i < d(); i += rows) {
        rows = next_share(d() - i, tile_rows);
        tile_of(rows, vectors, product, i, v);
      }
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace ksweep::kernels::exponential
