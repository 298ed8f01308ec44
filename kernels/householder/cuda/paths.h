#pragma once

#include "kernels/gpu.h"
#include "kernels/householder/cuda/queue.h"
#include "kernels/householder/path.h"

/// Which path a GPU takes, and what that puts in the queue. Nothing here sees CUDA or PyTorch.
namespace ksweep::kernels::cuda {

/// Whether the path takes this shape.
bool applies(Index path, const Shape& shape, const Gpu& gpu);

/// One fused kernel or a width, for a `wanted` path that applies.
Index choose_path(Index wanted, const Shape& shape, const Gpu& gpu);

/// It waits for nothing. T is float or double.
template <typename T>
void run(Queue<T>& queue, const Gpu& gpu, const Problem<T>& problem, Direction direction,
         Index path);

}  // namespace ksweep::kernels::cuda
