// What a build without CUDA links in place of the GPU kernels.

#include <stdexcept>

#include "kernels/spin/spin.h"

namespace ksweep::kernels {

void spin_on_gpu(std::int64_t /*nanoseconds*/) { throw std::logic_error("this build has no CUDA"); }

}  // namespace ksweep::kernels
