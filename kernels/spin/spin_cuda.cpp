#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include "kernels/spin/launch.h"
#include "kernels/spin/spin.h"

namespace ksweep::kernels {

void spin_on_gpu(std::int64_t nanoseconds) {
  C10_CUDA_CHECK(launch_spin(c10::cuda::getCurrentCUDAStream(), nanoseconds));
}

}  // namespace ksweep::kernels
