#pragma once

#include <c10/core/Device.h>

#include "kernels/gpu.h"

namespace ksweep::kernels {

/// The widest vector that this CPU has, unless ATEN_CPU_CAPABILITY names a narrower one.
int vector_bytes();

/// Calls `run` with that width as its template argument.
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
