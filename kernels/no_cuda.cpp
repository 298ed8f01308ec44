// What a build without CUDA links in place of the GPU kernels.

#include <stdexcept>

#include "kernels/householder/devices.h"
#include "kernels/matrix_exp/devices.h"
#include "kernels/spin/spin.h"

namespace ksweep::kernels {

void spin_on_gpu(std::int64_t /*nanoseconds*/) { throw std::logic_error("this build has no CUDA"); }

cuda::Gpu describe_gpu(c10::Device /*device*/) { throw std::logic_error("this build has no CUDA"); }

template <typename T>
void run_on_gpu(const Problem<T>& /*problem*/, Direction /*direction*/, Index /*path*/,
                c10::Device /*device*/) {
  throw std::logic_error("this build has no CUDA");
}

template void run_on_gpu(const Problem<float>&, Direction, Index, c10::Device);
template void run_on_gpu(const Problem<double>&, Direction, Index, c10::Device);

namespace exponential {

template <typename T>
void run_on_gpu(const Problem<T>& /*problem*/, Path /*path*/, c10::Device /*device*/) {
  throw std::logic_error("this build has no CUDA");
}

template void run_on_gpu(const Problem<float>&, Path, c10::Device);
template void run_on_gpu(const Problem<double>&, Path, c10::Device);

}  // namespace exponential
}  // namespace ksweep::kernels
