#pragma once

#include <algorithm>
#include <cstddef>
#include <variant>

#include "kernels/householder/problem.h"

/// The arguments of the fused kernels, and how each shares out its threads and its shared memory.
namespace ksweep::kernels::cuda {

inline constexpr int block_threads = 256;

constexpr Index divide_up(Index count, Index size) { return (count + size - 1) / size; }

/// For registers.h.
struct RegisterLayout {
  static constexpr int most_rows = 32;
  static constexpr int most_columns = 8;

  int lanes = 1;  ///< Threads to a matrix: a power of two, within a warp.
  Index blocks;
  static constexpr std::size_t shared_bytes = 0;

  explicit RegisterLayout(const Shape& shape) {
    while (lanes < shape.d) lanes *= 2;
    blocks = divide_up(shape.b, block_threads / lanes);
  }
};

/// For team.h. It needs d r to be under a million, which is far past what fits.
struct SharedLayout {
  int lanes = 1;  ///< Threads to a column: a power of two, within a warp.
  int team;       ///< Threads to a matrix: a multiple of `lanes`.
  int pitch;      ///< Elements from one column to the next. Odd, to keep a row in different banks.
  int elements;   ///< Of shared memory, for each matrix.
  Index blocks;
  std::size_t shared_bytes;

  explicit SharedLayout(const Shape& shape) : pitch(static_cast<int>(shape.d) | 1) {
    const int r = static_cast<int>(shape.r);
    // About four rows to a lane, since a shuffle costs more than a row.
    while (lanes < 32 && 4 * lanes < shape.d) lanes *= 2;
    team = lanes;
    while (team < block_threads && team < lanes * r) team *= 2;
    elements = ((2 * r * (pitch + 1 + (r | 1))) + r) | 1;
    blocks = divide_up(shape.b, block_threads / team);
    shared_bytes = block_threads / team * shape.element_bytes * elements;
  }
};

/// For stream.h.
struct StreamLayout {
  static constexpr int most_columns = 32;

  int tile_rows;  ///< In shared memory at a time.
  int groups;     ///< Of r^2 threads, which share the rows of a tile.
  int parts;      ///< Blocks to a matrix. With several, each direction takes two launches.
  Index blocks;
  std::size_t shared_bytes;

  /// It splits the matrices until there are about `wanted_blocks`.
  StreamLayout(const Shape& shape, int wanted_blocks)
      : tile_rows(static_cast<int>(8192 / shape.element_bytes / (shape.r | 1))),
        groups(static_cast<int>(std::max<Index>(1, block_threads / (shape.r * shape.r)))),
        // Every part reads the sums of all.
        parts(static_cast<int>(std::clamp<Index>(
            std::min(wanted_blocks / shape.b, shape.d / std::max<Index>(tile_rows, 8 * shape.r)), 1,
            shape.r <= 16 ? 256 : 64))),
        blocks(shape.b * parts),
        shared_bytes(
            (((((2 * groups) + 1) * shape.r * shape.r) + shape.r) * sizeof(double)) +
            (2 * (((shape.r | 1) * tile_rows) + (shape.r * shape.r)) * shape.element_bytes)) {}
};

/// For invert.h. A warp takes one column of a panel's square.
struct InvertLayout {
  static constexpr int rows_per_lane = 4;
  static constexpr int most_width = 32 * rows_per_lane;

  int width;
  Index columns;  ///< Of all the panels.
  Index blocks;
  static constexpr std::size_t shared_bytes = 0;

  InvertLayout(Index panels, Index panel_width)
      : width(static_cast<int>(panel_width)),
        columns(panels * panel_width),
        blocks(divide_up(columns, block_threads / 32)) {}
};

/// For shrink.h.
struct ShrinkLayout {
  int lanes;  ///< Threads to a column: a warp, or for a tall one a block.
  Index blocks;
  static constexpr std::size_t shared_bytes = block_threads / 32 * sizeof(double);

  explicit ShrinkLayout(const Shape& shape)
      : lanes(shape.d > 1024 ? block_threads : 32),
        blocks(divide_up(shape.b * shape.r, block_threads / lanes)) {}
};

template <typename T>
struct InRegisters {
  Problem<T> problem;
  RegisterLayout layout;
};

template <typename T>
struct InSharedMemory {
  Problem<T> problem;
  SharedLayout layout;
};

template <typename T>
struct Streamed {
  Problem<T> problem;
  StreamLayout layout;
  double* part_sums = nullptr;  ///< 2 r^2 for each block, if a matrix has several.
  bool has_sums = false;        ///< Then this is the second launch.
};

template <typename T>
struct Inverting {
  InvertLayout layout;
  const double* grams;  ///< Each panel's V^T V, with tau on the diagonal.
  Index gram_stride;
  T* inverses;
};

template <typename T>
struct Shrinking {
  Problem<T> problem;
  ShrinkLayout layout;
  T* factors;
};

/// The kernels whose threads work together.
template <typename T>
using Fused =
    std::variant<InRegisters<T>, InSharedMemory<T>, Streamed<T>, Inverting<T>, Shrinking<T>>;

}  // namespace ksweep::kernels::cuda
