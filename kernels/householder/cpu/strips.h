#pragma once

#include "kernels/householder/cpu/simd.h"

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
    for_tiles(rows, used, [=]<int height, int vectors>(Index row) {
      Vector sums[height][vectors] = {};
      accumulate<1, columns>(sums, a + row, b, depth);
      add(out + (row * columns), sums);
    });
  }

  /// out += a b, for `rows` rows and `used` columns. `a` is the strips `strip_of(k)` side by side,
  /// with `depth` columns in all, and `b` has that many rows.
  template <typename StripOf>
  static void add_product(T* out, Index rows, Index used, const StripOf& strip_of, const T* b,
                          Index depth) {
    for_tiles(rows, used, [=]<int height, int vectors>(Index row) {
      Vector sums[height][vectors] = {};
      for (Index k = 0; k * columns < depth; ++k) {
        const Index left = depth - (k * columns);
        accumulate<columns, 1>(sums, strip_of(k) + (row * columns), b + (k * columns * columns),
                               left < columns ? left : columns);
      }
      add(out + (row * columns), sums);
    });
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
  /// As many sums as leave registers for the operands: there are 32 with AVX-512, and else 16.
  static constexpr int tall = bytes == 64 ? 8 : (bytes == 32 ? 6 : 4);

  template <typename Tile>
  [[gnu::always_inline]] static void for_tiles(Index rows, Index used, const Tile& tile) {
    const auto all = [&]<int vectors>() {
      for (Index row = 0; row < rows;) {
        const Index left = rows - row;
        if (left <= 4 || (left > tall && left < tall + 4)) {
          tile.template operator()<4, vectors>(row);
          row += 4;
        } else {
          tile.template operator()<tall, vectors>(row);
          row += tall;
        }
      }
    };
    used > width ? all.template operator()<2>() : all.template operator()<1>();
  }

  template <int a_row, int a_step, int height, int vectors>
  [[gnu::always_inline]] static void accumulate(Vector (&sums)[height][vectors], const T* a,
                                                const T* b, Index depth) {
#pragma GCC unroll 2
    for (; depth > 0; --depth, a += a_step, b += columns) {
      Vector row[vectors];
#pragma GCC unroll 2
      for (int c = 0; c < vectors; ++c) row[c] = Ops::load(b + (c * width));
#pragma GCC unroll 8
      for (int i = 0; i < height; ++i) {
#pragma GCC unroll 2
        for (int c = 0; c < vectors; ++c) sums[i][c] += a[i * a_row] * row[c];
      }
    }
  }

  template <int height, int vectors>
  [[gnu::always_inline]] static void add(T* out, const Vector (&sums)[height][vectors]) {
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
