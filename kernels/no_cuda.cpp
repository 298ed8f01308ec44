// What a build without CUDA links in place of the GPU kernels.

#include <stdexcept>

#include "kernels/householder/fused.h"
#include "kernels/spin/spin.h"

namespace ksweep::kernels {

void spin_on_gpu(std::int64_t /*nanoseconds*/) { throw std::logic_error("this build has no CUDA"); }

namespace fused {

bool fits_gpu(const Shape& /*shape*/, c10::Device /*device*/) { return false; }

template <typename T>
void run_on_gpu(const Problem<T>& /*problem*/, Direction /*direction*/, c10::Device /*device*/) {
  throw std::logic_error("this build has no CUDA");
}

template void run_on_gpu(const Problem<float>&, Direction, c10::Device);
template void run_on_gpu(const Problem<double>&, Direction, c10::Device);

}  // namespace fused
}  // namespace ksweep::kernels
