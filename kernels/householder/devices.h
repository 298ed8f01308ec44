#pragma once

#include <c10/core/Device.h>

#include "kernels/householder/cuda/paths.h"
#include "kernels/machine.h"

/// Runs our kernels on PyTorch's threads and streams. T is float or double.
namespace ksweep::kernels {

/// One of the CPU's fused kernels. The number of threads has no say, since it may change between
/// forward and backward.
Index choose_cpu_kernel(const Shape& shape, int vector_bytes);

template <typename T>
void run_on_cpu(const Problem<T>& problem, Direction direction, Index path);

template <typename T>
void run_on_gpu(const Problem<T>& problem, Direction direction, Index path, c10::Device device);

}  // namespace ksweep::kernels
