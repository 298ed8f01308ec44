#pragma once

#include <variant>

#include "kernels/gpu.h"
#include "kernels/matrix_exp/algorithm.h"

/// The GPU's fused kernels, and how each is launched. Nothing here sees CUDA or PyTorch.
namespace ksweep::kernels::cuda {

/// A larger matrix is better shared among many multiprocessors by cuBLAS.
inline constexpr Index largest_in_block = 64;
inline constexpr int most_exponential_threads = 256;

/// Each thread holds a matrix of d x d in its registers.
template <typename T, int d, bool derives>
struct InThread {
  exponential::Problem<T> problem;
};

/// Each block holds a matrix in shared memory, and each thread makes tiles of a product.
template <typename T, int tile, bool derives>
struct InBlock {
  exponential::Problem<T> problem;
};

/// In float64, 4 x 4 matrices and their derivatives would take over 255 registers.
template <typename T>
inline constexpr int largest_in_thread = sizeof(T) == 4 ? 4 : 3;

template <typename T>
using ExponentialKernel = std::conditional_t<
    sizeof(T) == 4,
    std::variant<InThread<T, 2, false>, InThread<T, 2, true>, InThread<T, 3, false>,
                 InThread<T, 3, true>, InThread<T, 4, false>, InThread<T, 4, true>,
                 InBlock<T, 2, false>, InBlock<T, 2, true>, InBlock<T, 4, false>,
                 InBlock<T, 4, true>>,
    std::variant<InThread<T, 2, false>, InThread<T, 2, true>, InThread<T, 3, false>,
                 InThread<T, 3, true>, InBlock<T, 2, false>, InBlock<T, 2, true>,
                 InBlock<T, 4, false>, InBlock<T, 4, true>>>;

template <typename T>
struct ExponentialLaunch {
  ExponentialKernel<T> kernel;
  Index blocks = 0;
  int threads = 0;
  Index shared_bytes = 0;
};

constexpr int tile_for(Index d) { return d > 32 ? 4 : 2; }

/// Of one matrix in shared memory. Its odd pitch keeps a column's elements in different banks.
KSWEEP_HOST_DEVICE constexpr int block_elements(int d) {
  return (d + exponential::diagonal_rows) * (d | 1);
}

constexpr Index shared_bytes_for(Index d, Index element_bytes, bool derives) {
  return Index{exponential::scratch_matrices(derives)} * block_elements(static_cast<int>(d)) *
         element_bytes;
}

constexpr bool applies(exponential::Path path, Index d, Index element_bytes, const Gpu& gpu) {
  if (path == exponential::Path::registers)
    return d >= 2 &&
           d <= (element_bytes == 4 ? largest_in_thread<float> : largest_in_thread<double>);
  return path == exponential::Path::shared && d <= largest_in_block &&
         shared_bytes_for(d, element_bytes, /*derives=*/true) <= gpu.shared_per_block;
}

template <typename T, bool derives>
ExponentialLaunch<T> plan_direction(const exponential::Problem<T>& problem,
                                    exponential::Path path) {
  const Index d = problem.d;
  if (path == exponential::Path::registers) {
    constexpr int threads = 64;
    ExponentialLaunch<T> launch{InThread<T, largest_in_thread<T>, derives>{problem},
                                (problem.b + threads - 1) / threads, threads};
    if (d == 2) launch.kernel = InThread<T, 2, derives>{problem};
    if (d == 3) launch.kernel = InThread<T, 3, derives>{problem};
    return launch;
  }
  const Index tiles = (d + tile_for(d) - 1) / tile_for(d);
  ExponentialLaunch<T> launch{InBlock<T, 2, derives>{problem}, problem.b,
                              static_cast<int>(((tiles * tiles) + 31) / 32 * 32),
                              shared_bytes_for(d, sizeof(T), derives)};
  if (tile_for(d) == 4) launch.kernel = InBlock<T, 4, derives>{problem};
  return launch;
}

/// For a path that applies.
template <typename T>
ExponentialLaunch<T> plan_launch(const exponential::Problem<T>& problem, exponential::Path path) {
  return problem.derives() ? plan_direction<T, true>(problem, path)
                           : plan_direction<T, false>(problem, path);
}

}  // namespace ksweep::kernels::cuda
