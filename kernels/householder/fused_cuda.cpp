#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>

#include <limits>

#include "kernels/householder/cuda/launch.h"
#include "kernels/householder/cuda/layout.h"
#include "kernels/householder/fused.h"

namespace ksweep::kernels::fused {

bool fits_gpu(const Shape& shape, c10::Device device) {
  if (shape.d * shape.r >= 1'000'000 || shape.b > std::numeric_limits<int>::max()) return false;
  const cuda::Layout layout = cuda::lay_out(static_cast<int>(shape.d), static_cast<int>(shape.r));
  return layout.shared_elements() * shape.element_bytes <=
         at::cuda::getDeviceProperties(device.index())->sharedMemPerBlockOptin;
}

template <typename T>
void run_on_gpu(const Problem<T>& problem, Direction direction, c10::Device device) {
  const c10::cuda::CUDAGuard guard{device};
  C10_CUDA_CHECK(cuda::launch(problem, direction, c10::cuda::getCurrentCUDAStream()));
}

template void run_on_gpu(const Problem<float>&, Direction, c10::Device);
template void run_on_gpu(const Problem<double>&, Direction, c10::Device);

}  // namespace ksweep::kernels::fused
