#pragma once

#include "kernels/householder/problem.h"

namespace ksweep::kernels::cpu {

/// What the lanes of a vector hold.
enum class Lanes : std::uint8_t {
  matrices,  ///< The same element of several matrices: no lane ever meets another.
  rows,      ///< Neighbouring rows of one column.
};

/// The kernels for vectors of so many bytes. Each width is instantiated in a file of its own,
/// which alone is compiled for that instruction set.
template <typename T, int bytes>
struct Kernels {
  /// The vectors of scratch memory that `run` needs.
  static std::int64_t scratch_vectors(const Problem<T>& problem, Lanes lanes);
  /// Does the matrices from `first` up to `last`. `scratch` is aligned to a vector.
  static void run(const Problem<T>& problem, Direction direction, Lanes lanes, std::int64_t first,
                  std::int64_t last, void* scratch);
};

}  // namespace ksweep::kernels::cpu
