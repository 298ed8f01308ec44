#pragma once

#include <cstddef>

#include "kernels/householder/problem.h"

namespace ksweep::kernels::cuda {

inline constexpr int block_threads = 256;

/// How a block shares out its threads and its shared memory.
struct Layout {
  int lanes;     ///< Threads to a column: a power of two, within a warp.
  int team;      ///< Threads to a matrix: a multiple of `lanes`.
  int pitch;     ///< Elements from one column to the next.
  int elements;  ///< Of shared memory, for each matrix.

  [[nodiscard]] int matrices() const { return block_threads / team; }
  [[nodiscard]] std::size_t shared_elements() const {
    return static_cast<std::size_t>(matrices()) * elements;
  }
};

/// Needs d r to be under a million, which is far past what fits.
inline Layout lay_out(int d, int r) {
  // About four rows to a lane, since a shuffle costs more than a row.
  int lanes = 1;
  while (lanes < 32 && 4 * lanes < d) lanes *= 2;
  int team = lanes;
  while (team < block_threads && team < lanes * r) team *= 2;
  // An odd pitch keeps the elements of a row in different banks.
  const int pitch = d | 1;
  return {lanes, team, pitch, ((2 * r * pitch) + r + (2 * r * (r | 1))) | 1};
}

}  // namespace ksweep::kernels::cuda
