#pragma once

#include <cstdint>

namespace ksweep::kernels {

/// Queues a kernel of known duration on PyTorch's current stream.
void spin_on_gpu(std::int64_t nanoseconds);

}  // namespace ksweep::kernels
