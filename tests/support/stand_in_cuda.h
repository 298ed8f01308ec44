#pragma once

#include <cuda_runtime_api.h>

#include <chrono>
#include <deque>
#include <map>

/// Linked in place of the CUDA runtime: in-order streams in virtual time, a launch queue that
/// makes the host wait when it is full, and sticky errors.
namespace ksweep::testing {

struct StandInGpu {
  cudaError_t count_error = cudaSuccess;
  int driver_version = 13000;
  int selected = -1;
  cudaError_t probe_error = cudaSuccess;
  std::size_t free_bytes = std::size_t{60} << 30U;
  int live_events = 0;

  cudaError_t last_error = cudaSuccess;    ///< Of a refused launch; reading it clears it.
  cudaError_t sticky_error = cudaSuccess;  ///< Of a kernel; it shows at the next wait, for good.

  double launch_us = 5;  ///< What a launch costs the host.
  double host_us = 0;
  std::map<cudaStream_t, double> busy_until_us;

  std::deque<double> queued_until_us;
  bool replaying = false;  ///< Kernels of a graph cost the host nothing.
  double memset_us = 30;
  bool flushed = false;  ///< A memset has covered the whole cache.

  void launch(cudaStream_t stream, double duration_us);
  [[nodiscard]] std::chrono::nanoseconds now() const;
};

StandInGpu& gpu();

}  // namespace ksweep::testing
