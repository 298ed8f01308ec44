#pragma once

#include "tests/simulated_gpu/gpu.h"
#include "tests/simulated_gpu/memory.h"

/// What the generated stubs of cuBLAS and cuSOLVER are made of. They compute nothing.
namespace ksweep::simulated {

struct LibraryHandle {
  cudaStream_t stream = nullptr;
};

inline cudaStream_t& stream_of_handle(void* handle) {
  return static_cast<LibraryHandle*>(handle)->stream;
}

/// One kernel, at 50 GFLOP/s. That is slow enough for the search for a peak rate to end at matrices
/// that the host can multiply.
inline bool launch_for_library(const char* name, cudaStream_t stream, double multiplications) {
  const auto duration = 4000 + static_cast<Nanoseconds>(2 * multiplications / 50);
  return submit(stream, {.name = name, .duration = duration}) == cudaSuccess;
}

}  // namespace ksweep::simulated
