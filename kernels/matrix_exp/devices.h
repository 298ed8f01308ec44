#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/matrix_exp/problem.h"

/// Runs the paths on PyTorch's threads and streams. T is float or double.
namespace ksweep::kernels::exponential {

/// The tensors of a Problem.
struct Operands {
  at::Tensor a;
  at::Tensor direction;
  at::Tensor result;
  at::Tensor saved;
  int stages = 0;
};

Path choose_cpu_path(Index b, Index d, Index element_bytes);

/// By `lanes` or `tiles`.
template <typename T>
void run_on_cpu(const Problem<T>& problem, Path path);

/// By `registers` or `shared`, in one launch.
template <typename T>
void run_on_gpu(const Problem<T>& problem, Path path, c10::Device device);

/// On a GPU it waits once, for the number of squarings.
void run_by_blas(const Operands& operands);

}  // namespace ksweep::kernels::exponential
