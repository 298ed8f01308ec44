#include "kernels/matrix_exp/cuda/in_block.h"
#include "kernels/matrix_exp/cuda/in_thread.h"
#include "kernels/matrix_exp/cuda/launch.h"
#include "kernels/shared_memory.cuh"

namespace ksweep::kernels::cuda {
namespace {

template <typename Arguments>
__global__ void __launch_bounds__(most_exponential_threads, 1)
    fused_exponential(const __grid_constant__ Arguments arguments) {
  extern __shared__ double shared[];  // NOLINT(modernize-avoid-c-arrays): CUDA's only spelling.
  exponentiate_thread(arguments, shared);
}

template <typename Arguments, typename Plan>
void launch_kernel(const Arguments& arguments, const Plan& plan, cudaStream_t stream) {
  allow_shared_memory(fused_exponential<Arguments>, plan.shared_bytes);
  fused_exponential<<<static_cast<unsigned>(plan.blocks), plan.threads, plan.shared_bytes,
                      stream>>>(arguments);
}

}  // namespace

template <typename T>
cudaError_t launch(const ExponentialLaunch<T>& plan, cudaStream_t stream) {
  std::visit([&](const auto& arguments) { launch_kernel(arguments, plan, stream); }, plan.kernel);
  return cudaGetLastError();
}

template cudaError_t launch(const ExponentialLaunch<float>&, cudaStream_t);
template cudaError_t launch(const ExponentialLaunch<double>&, cudaStream_t);

}  // namespace ksweep::kernels::cuda
