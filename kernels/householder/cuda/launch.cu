#include "kernels/householder/cuda/launch.h"
#include "kernels/householder/cuda/team.h"

namespace ksweep::kernels::cuda {
namespace {

template <typename T, Direction direction>
__global__ void __launch_bounds__(block_threads)
    fused_householder(const __grid_constant__ Problem<T> problem, Layout layout) {
  extern __shared__ double shared[];  // NOLINT(modernize-avoid-c-arrays): CUDA's only spelling.
  Team<T> team{problem, layout, reinterpret_cast<T*>(shared)};
  if constexpr (direction == Direction::forward) {
    team.forward();
  } else {
    team.backward();
  }
}

}  // namespace

template <typename T>
cudaError_t launch(const Problem<T>& problem, Direction direction, cudaStream_t stream) {
  const auto kernel = direction == Direction::forward ? fused_householder<T, Direction::forward>
                                                      : fused_householder<T, Direction::backward>;
  const Layout layout = lay_out(static_cast<int>(problem.d), static_cast<int>(problem.r));
  const std::size_t bytes = layout.shared_elements() * sizeof(T);
  if (bytes > 48 << 10) {
    // Always the most, so that two threads with different shapes cannot lower it for each other.
    int device = 0;
    int most = 0;
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
  }
  const auto blocks =
      static_cast<unsigned>((problem.b + layout.matrices() - 1) / layout.matrices());
  kernel<<<blocks, block_threads, bytes, stream>>>(problem, layout);
  return cudaGetLastError();
}

template cudaError_t launch(const Problem<float>&, Direction, cudaStream_t);
template cudaError_t launch(const Problem<double>&, Direction, cudaStream_t);

}  // namespace ksweep::kernels::cuda
