#pragma once

#include "kernels/householder/problem.h"

namespace ksweep::kernels::cpu {

/// What the lanes of a vector hold.
enum class Lanes : std::uint8_t {
  matrices,  ///< The same element of several matrices: no lane ever meets another.
  rows,      ///< Neighbouring rows of one column.
  columns,   ///< Neighbouring columns of one row.
};

// The kernels for vectors of so many bytes. Each width is instantiated in a file of its own, which
// alone is compiled for that instruction set. Scratch memory is aligned to a vector.

/// One reflector at a time, with `Lanes::matrices` or `Lanes::rows`.
template <typename T, int bytes>
struct ReflectionKernel {
  static Index scratch_bytes(const Problem<T>& problem, Direction direction, Lanes lanes);
  /// Does the matrices from `first` up to `last`. For `Lanes::matrices`, each of the two is b or a
  /// multiple of the lanes.
  static void run(const Problem<T>& problem, Direction direction, Lanes lanes, Index first,
                  Index last, void* scratch);
};

/// A panel of reflectors at a time, with `Lanes::columns`. A matrix takes several steps, and the
/// tasks of a step may run side by side. They must be begun in order, since one may wait for the
/// one before it. The longest come first.
template <typename T, int bytes>
struct PanelKernel {
  struct Scratch {
    void* of_matrix;
    void* of_thread;
  };

  static Index matrix_bytes(const Problem<T>& problem, Direction direction);
  static Index thread_bytes(const Problem<T>& problem);
  static int steps(Direction direction) { return direction == Direction::forward ? 2 : 3; }
  static Index tasks(const Problem<T>& problem);
  static void run(const Problem<T>& problem, Direction direction, Index matrix, int step,
                  Index task, Scratch scratch);
};

}  // namespace ksweep::kernels::cpu
