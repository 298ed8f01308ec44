#pragma once

#include <c10/core/Device.h>

#include "kernels/householder/cpu/kernels.h"

/// Runs the fused kernels on PyTorch's threads and streams. T is float or double.
namespace ksweep::kernels::fused {

struct Shape {
  std::int64_t b = 0;
  std::int64_t d = 0;
  std::int64_t r = 0;
  std::int64_t element_bytes = 0;
};

/// The widest vector that this CPU has, unless ATEN_CPU_CAPABILITY names a narrower one.
int vector_bytes();
cpu::Lanes choose_lanes(const Shape& shape, int vector_bytes);

template <typename T>
void run_on_cpu(const Problem<T>& problem, Direction direction);

/// Whether a matrix fits the shared memory of a block.
bool fits_gpu(const Shape& shape, c10::Device device);

template <typename T>
void run_on_gpu(const Problem<T>& problem, Direction direction, c10::Device device);

}  // namespace ksweep::kernels::fused
