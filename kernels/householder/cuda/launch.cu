#include "kernels/householder/cuda/fused.h"
#include "kernels/householder/cuda/launch.h"
#include "kernels/shared_memory.cuh"

namespace ksweep::kernels::cuda {
namespace {

template <typename Arguments, Direction direction>
__global__ void __launch_bounds__(block_threads)
    fused_householder(const __grid_constant__ Arguments arguments) {
  extern __shared__ double shared[];  // NOLINT(modernize-avoid-c-arrays): CUDA's only spelling.
  run_thread<direction>(arguments, shared);
}

template <typename Arguments>
__global__ void __launch_bounds__(block_threads)
    householder_step(const __grid_constant__ Arguments step, Index count) {
  const Index n = (static_cast<Index>(blockIdx.x) * block_threads) + threadIdx.x;
  if (n < count) step(n);
}

template <typename Arguments>
void launch_fused(const Arguments& arguments, Direction direction, cudaStream_t stream) {
  const auto kernel = direction == Direction::forward
                          ? fused_householder<Arguments, Direction::forward>
                          : fused_householder<Arguments, Direction::backward>;
  const std::size_t bytes = arguments.layout.shared_bytes;
  allow_shared_memory(kernel, bytes);
  kernel<<<static_cast<unsigned>(arguments.layout.blocks), block_threads, bytes, stream>>>(
      arguments);
}

template <typename Arguments>
void launch_step(const Arguments& step, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>(divide_up(step.count(), block_threads));
  householder_step<<<blocks, block_threads, 0, stream>>>(step, step.count());
}

}  // namespace

template <typename T>
cudaError_t launch(const Fused<T>& kernel, Direction direction, cudaStream_t stream) {
  std::visit([&](const auto& arguments) { launch_fused(arguments, direction, stream); }, kernel);
  return cudaGetLastError();
}

template <typename T>
cudaError_t launch(const Step<T>& step, cudaStream_t stream) {
  std::visit([&](const auto& arguments) { launch_step(arguments, stream); }, step);
  return cudaGetLastError();
}

template cudaError_t launch<float>(const Fused<float>&, Direction, cudaStream_t);
template cudaError_t launch<double>(const Fused<double>&, Direction, cudaStream_t);
template cudaError_t launch<float>(const Step<float>&, cudaStream_t);
template cudaError_t launch<double>(const Step<double>&, cudaStream_t);

}  // namespace ksweep::kernels::cuda
