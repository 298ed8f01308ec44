#include "kernels/spin/launch.h"

namespace ksweep::kernels {
namespace {

/// Nanoseconds, whatever the GPU's clock. It advances in steps of up to a microsecond.
__device__ std::uint64_t global_time() {
  std::uint64_t now = 0;  // NOLINT(misc-const-correctness): the assembly writes it.
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void spin(std::uint64_t nanoseconds) {
  const std::uint64_t start = global_time();
  while (global_time() - start < nanoseconds) {
  }
}

}  // namespace

cudaError_t launch_spin(cudaStream_t stream, std::int64_t nanoseconds) {
  spin<<<1, 1, 0, stream>>>(nanoseconds);
  return cudaGetLastError();
}

}  // namespace ksweep::kernels
