#pragma once

#include <c10/core/Device.h>

#include "kernels/gpu.h"
#include "kernels/matrices.h"

namespace ksweep::kernels {

/// The widest vector that this CPU has, unless ATEN_CPU_CAPABILITY names a narrower one.
int vector_bytes();

/// The CPU's thresholds were tuned with vectors of eight lanes. This gives the size that fills
/// those as `size` fills vectors of `bytes`.
constexpr Index in_eight_lanes(Index size, Index element_bytes, int bytes) {
  return size * 8 * element_bytes / bytes;
}

/// Calls `run` with `vector_bytes()` as its template argument.
template <bool has_wide_kernels>
void with_vector_bytes(const auto& run) {
  if constexpr (has_wide_kernels) {
    if (vector_bytes() == 64) return run.template operator()<64>();
    if (vector_bytes() == 32) return run.template operator()<32>();
  }
  run.template operator()<16>();
}

cuda::Gpu describe_gpu(c10::Device device);

}  // namespace ksweep::kernels
