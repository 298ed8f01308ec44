#pragma once

// Nothing here or in a folder cpu/ calls a function of the standard library: the linker could keep
// the AVX-512 copy of one for the whole program.

#include <utility>

#include "kernels/matrices.h"

namespace ksweep::kernels::cpu {

// NOLINTBEGIN(modernize-avoid-c-arrays): see above.

/// Loads, stores and shuffles of vectors of so many bytes. No address needs to be aligned.
template <typename T, int bytes>
struct Simd {
  using Vector [[gnu::vector_size(bytes), gnu::may_alias]] = T;
  static constexpr int width = bytes / sizeof(T);
  /// The lanes in 16 bytes, within which every instruction set shuffles cheaply.
  static constexpr int group = 16 / sizeof(T);

  static Vector splat(T value) { return value - Vector{}; }

  /// 0, 1, 2 and so on.
  static Vector lane_numbers() {
    return []<int... lane>(Lanes<lane...>) { return Vector{lane...}; }(all_lanes);
  }

  static Vector load(const T* from) { return *reinterpret_cast<const Unaligned*>(from); }
  static void store(T* to, Vector vector) { *reinterpret_cast<Unaligned*>(to) = vector; }

  /// Lanes from `count` on are zero.
  static Vector gather(const T* from, Index stride, Index count) {
    if (count >= width) {
      if (stride == 1) return load(from);
      return [=]<int... lane>(Lanes<lane...>) { return Vector{from[lane * stride]...}; }(all_lanes);
    }
    Vector vector{};
    for (Index lane = 0; lane < count; ++lane) vector[lane] = from[lane * stride];
    return vector;
  }

  static void scatter(T* to, Index stride, Index count, Vector vector) {
    if (count >= width && stride == 1) {
      store(to, vector);
      return;
    }
#pragma GCC unroll 16
    for (Index lane = 0; lane < width; ++lane) {
      if (lane < count) to[lane * stride] = vector[lane];
    }
  }

  /// The sum of the lanes, in each of them.
  template <int distance = width / 2>
  static Vector total(Vector sum) {
    sum += [sum]<int... lane>(Lanes<lane...>) {
      return shuffle<(lane ^ distance)...>(sum, sum);
    }(all_lanes);
    if constexpr (distance > 1) sum = total<distance / 2>(sum);
    return sum;
  }

  /// Lane l of `columns[c]` becomes `from[l * stride + c]`.
  [[gnu::always_inline]] static void load_columns(const T* from, Index stride,
                                                  Vector (&columns)[group]) {
#pragma GCC unroll 4
    for (int k = 0; k < group; ++k) columns[k] = join<bytes>(from + (k * stride), group * stride);
    transpose_groups(columns);
  }

  /// The reverse, for the first `count` columns.
  template <int count = group>
  [[gnu::always_inline]] static void store_columns(T* to, Index stride, Vector (&columns)[group]) {
    transpose_groups(columns);
    [&]<int... lane>(Lanes<lane...>) {
      (store_piece<count, lane / group * group>(to + (lane * stride), columns[lane % group]), ...);
    }(all_lanes);
  }

 private:
  using Unaligned [[gnu::vector_size(bytes), gnu::may_alias, gnu::aligned(sizeof(T))]] = T;
  template <int... lane>
  using Lanes = std::integer_sequence<int, lane...>;
  static constexpr std::make_integer_sequence<int, width> all_lanes{};

  /// Those lanes, where the numbers of `b`'s follow those of `a`'s.
  template <int... lane>
  [[gnu::always_inline]] static auto shuffle(auto a, auto b) {
#if __has_builtin(__builtin_shufflevector)
    return __builtin_shufflevector(a, b, lane...);
#else  // g++ 11
    constexpr int count = sizeof(a) / sizeof(T);
    using Result [[gnu::vector_size(sizeof...(lane) * sizeof(T))]] = T;
    return Result{(lane < count ? a : b)[lane % count]...};
#endif
  }

  /// Pieces of 16 bytes, `stride` apart, side by side.
  template <int size>
  [[gnu::always_inline]] static auto join(const T* from, Index stride) {
    if constexpr (size == 16) {
      using Piece [[gnu::vector_size(size)]] = T;
      Piece piece;
      __builtin_memcpy(&piece, from, size);
      return piece;
    } else {
      const auto low = join<size / 2>(from, stride);
      const auto high = join<size / 2>(from + (size / 32 * stride), stride);
      return [&]<int... lane>(Lanes<lane...>) {
        return shuffle<lane...>(low, high);
      }(std::make_integer_sequence<int, size / sizeof(T)>{});
    }
  }

  template <int count, int first>
  [[gnu::always_inline]] static void store_piece(T* to, Vector vector) {
    const auto piece = [vector]<int... lane>(Lanes<lane...>) {
      return shuffle<(first + lane)...>(vector, vector);
    }(std::make_integer_sequence<int, group>{});
    __builtin_memcpy(to, &piece, count * sizeof(T));
  }

  /// In each group, the lanes of one half of `a` and of `b` in turn.
  template <int half>
  static Vector interleave(Vector a, Vector b) {
    return [=]<int... lane>(Lanes<lane...>) {
      return shuffle<((lane % 2 * width) + (lane / group * group) + (half * group / 2) +
                      (lane % group / 2))...>(a, b);
    }(all_lanes);
  }

  [[gnu::always_inline]] static void transpose_groups(Vector (&vectors)[group]) {
#pragma GCC unroll 2
    for (int round = 1; round < group; round *= 2) {
      Vector next[group];
#pragma GCC unroll 2
      for (int k = 0; k < group / 2; ++k) {
        next[2 * k] = interleave<0>(vectors[k], vectors[k + (group / 2)]);
        next[(2 * k) + 1] = interleave<1>(vectors[k], vectors[k + (group / 2)]);
      }
#pragma GCC unroll 4
      for (int k = 0; k < group; ++k) vectors[k] = next[k];
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace ksweep::kernels::cpu
