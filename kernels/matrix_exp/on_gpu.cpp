#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>

#include "kernels/matrix_exp/cuda/launch.h"
#include "kernels/matrix_exp/devices.h"

namespace ksweep::kernels::exponential {

template <typename T>
void run_on_gpu(const Problem<T>& problem, Path path, c10::Device device) {
  const c10::cuda::CUDAGuard guard{device};
  C10_CUDA_CHECK(cuda::launch(cuda::plan_launch(problem, path), c10::cuda::getCurrentCUDAStream()));
}

template void run_on_gpu(const Problem<float>&, Path, c10::Device);
template void run_on_gpu(const Problem<double>&, Path, c10::Device);

}  // namespace ksweep::kernels::exponential
