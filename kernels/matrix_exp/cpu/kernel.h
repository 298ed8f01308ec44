#pragma once

#include "kernels/matrix_exp/problem.h"

namespace ksweep::kernels::exponential {

/// The elements from one row of a saved or a tiled matrix to the next. It is a whole number of
/// vectors, and keeps the rows of a large matrix out of each other's sets of the cache.
[[gnu::always_inline]] constexpr Index pitch_of(Index d) {
  const Index pitch = (d + 15) / 16 * 16;
  return pitch > 64 && pitch % 64 == 0 ? pitch + 16 : pitch;
}

/// For vectors of so many bytes. Each width is instantiated in a file of its own, which alone is
/// compiled for that instruction set. The path is `lanes` or `tiles`.
template <typename T, int bytes>
struct CpuKernel {
  static Index scratch_bytes(const Problem<T>& problem, Path path);
  /// Does the matrices from `first` up to `last`. Scratch memory is aligned to a vector.
  static void run(const Problem<T>& problem, Path path, Index first, Index last, void* scratch);
};

}  // namespace ksweep::kernels::exponential
