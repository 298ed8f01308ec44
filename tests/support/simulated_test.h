#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "tests/simulated_gpu/gpu.h"
#include "tests/simulated_gpu/settings.h"

namespace ksweep::testing {

/// Runs on the simulated GPU with the host's own time left out, so that every figure is exact. A
/// launch costs the host 5 us, and nothing else costs anything.
class SimulatedTest : public ::testing::Test {
 protected:
  SimulatedTest() {
    simulated::settings() = {.gpus = 2, .launch_ns = 5000, .latency_ns = 0, .gap_ns = 0};
    simulated::restart();
  }

 private:
  simulated::clock::Pause exact_;
};

inline void launch(cudaStream_t stream, double microseconds) {
  simulated::submit(stream, {.duration = std::llround(microseconds * 1e3)});
}

/// Like one of PyTorch's.
inline cudaStream_t side_stream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

}  // namespace ksweep::testing
