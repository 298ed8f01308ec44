#pragma once

#include "kernels/simd.h"

namespace ksweep::kernels::cpu {

// NOLINTBEGIN(modernize-avoid-c-arrays): see simd.h.

/// Products of strips. A strip is a row-major matrix of `columns` columns, and a square is a strip
/// of as many rows. Each product keeps a tile of its result in registers.
///
/// A tile has at least four rows, so a count of rows is in effect rounded up to a multiple of 4.
template <typename T, int bytes, int columns = 2 * bytes / sizeof(T)>
struct Strips {
  using Ops = Simd<T, bytes>;
  using Vector [[gnu::vector_size(bytes), gnu::may_alias]] = T;
  static constexpr int width = Ops::width;

  /// out += a^T b, for the first `rows` rows and `used` columns of the square `out`. The sum runs
  /// over `depth` rows. `used` is at most two vectors.
  static void add_dots(T* out, Index rows, Index used, const T* a, const T* b, Index depth) {
    for_tiles<dots_rows>(rows, used, [=]<int height, int vectors>(Index row) {
      add_tile<height, vectors, 1, columns>(out + (row * columns), a + row, b, depth);
    });
  }

  /// out += a b, for `rows` rows and `used` columns, and the first `depth` rows of the square `b`.
  static void add_product(T* out, Index rows, Index used, const T* a, const T* b, Index depth) {
    for_tiles<product_rows>(rows, used, [=]<int height, int vectors>(Index row) {
      add_tile<height, vectors, columns, 1>(out + (row * columns), a + (row * columns), b, depth);
    });
  }

  /// Takes the diagonal of a square, and all above it, from another.
  template <typename Element>
  static void set_upper(T* to, const Element* from) {
    for (int i = 0; i < columns; ++i) {
      for (int k = 0; k < columns; ++k) {
        const T below = to[(i * columns) + k];
        const auto above = static_cast<T>(from[(i * columns) + k]);
        to[(i * columns) + k] = k < i ? below : above;
      }
    }
  }

  static void scale_rows(T* square, const T* factors) {
    for (int n = 0; n < columns * columns; n += width)
      Ops::store(square + n, factors[n / columns] * Ops::load(square + n));
  }

  /// Unrolled, or the compiler would take a string instruction, which is slow to start.
  static void clear_square(T* square) {
#pragma GCC unroll 64
    for (int n = 0; n < columns * columns; n += width) Ops::store(square + n, Vector{});
  }

  static void transpose(T* to, const T* from, Index stride = columns) {
    for (int row = 0; row < columns; row += width) {
      for (int c = 0; c < columns; c += Ops::group) {
        Vector tile[Ops::group];
        Ops::load_columns(from + (row * stride) + c, stride, tile);
        for (int k = 0; k < Ops::group; ++k) Ops::store(to + ((c + k) * columns) + row, tile[k]);
      }
    }
  }

  static void clear(T* strip, Index rows) {
    for (Index n = 0; n < rows * columns; n += width) Ops::store(strip + n, Vector{});
  }

  /// Fills `rows` rows from a tensor whose last element is `end`. Past `used`, columns are zero.
  static void load(T* to, Index rows, Index used, const T* from, Index row_stride,
                   Index column_stride, const T* end) {
    const Vector numbers = Ops::lane_numbers();
    Index row = 0;
    for (; column_stride == 1 && row < rows && (row * row_stride) + columns - 1 <= end - from;
         ++row) {
      for (int c = 0; c < columns; c += width) {
        const Vector vector = Ops::load(from + (row * row_stride) + c);
        Ops::store(to + (row * columns) + c,
                   numbers < static_cast<T>(used - c) ? vector : Vector{});
      }
    }
    for (; row_stride == 1 && used == columns && row + columns <= rows; row += columns)
      transpose(to + (row * columns), from + row, column_stride);
    for (; row < rows; ++row) {
      for (int c = 0; c < columns; c += width) {
        Ops::store(to + (row * columns) + c,
                   c < used ? Ops::gather(from + (row * row_stride) + (c * column_stride),
                                          column_stride, used - c)
                            : Vector{});
      }
    }
  }

  /// Writes `used` columns of `rows` rows, each times its factor.
  static void store(T* to, Index row_stride, Index rows, Index used, const T* from,
                    const T* factors = nullptr) {
    const Vector low = factors ? Ops::load(factors) : Ops::splat(1);
    const Vector high = factors ? Ops::load(factors + width) : Ops::splat(1);
    for (Index row = 0; row < rows; ++row) {
      Ops::scatter(to + (row * row_stride), 1, used, low * Ops::load(from + (row * columns)));
      if (used <= width) continue;
      Ops::scatter(to + (row * row_stride) + width, 1, used - width,
                   high * Ops::load(from + (row * columns) + width));
    }
  }

 private:
  // A tile's rows. AVX-512 has 32 registers and the others 16. A product is only a square deep, and
  // there more than eight sums lose more at a tile's start and end than they gain.
  static constexpr int dots_rows = bytes == 64 ? 8 : (bytes == 32 ? 6 : 4);
  static constexpr int product_rows = bytes == 64 ? 8 : 4;

  template <int tall, typename Tile>
  [[gnu::always_inline]] static void for_tiles(Index rows, Index used, const Tile& tile) {
    const auto all = [&]<int vectors>() {
      for (Index row = 0; row < rows;) {
        const Index left = rows - row;
        const bool is_short = tall == 4 || left <= 4 || (left > tall && left < tall + 4);
        is_short ? tile.template operator()<4, vectors>(row)
                 : tile.template operator()<tall, vectors>(row);
        row += is_short ? 4 : tall;
      }
    };
    used > width ? all.template operator()<2>() : all.template operator()<1>();
  }

  /// Sums the products of a column of `a` and a row of `b`, which are at least one.
  template <int height, int vectors, int a_row, int a_step>
  [[gnu::always_inline]] static void add_tile(T* out, const T* a, const T* b, Index depth) {
    Vector sums[height][vectors];
#pragma GCC unroll 16
    for (int n = 0; n < height * vectors; ++n)
      sums[n / vectors][n % vectors] =
          a[n / vectors * a_row] * Ops::load(b + (n % vectors * width));
#pragma GCC unroll 1
    for (; depth > 1; --depth) {
      a += a_step;
      b += columns;
#pragma GCC unroll 16
      for (int n = 0; n < height * vectors; ++n)
        sums[n / vectors][n % vectors] +=
            a[n / vectors * a_row] * Ops::load(b + (n % vectors * width));
    }
#pragma GCC unroll 8
    for (int i = 0; i < height; ++i) {
#pragma GCC unroll 2
      for (int c = 0; c < vectors; ++c) {
        T* const at = out + (i * columns) + (c * width);
        Ops::store(at, Ops::load(at) + sums[i][c]);
      }
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace ksweep::kernels::cpu
