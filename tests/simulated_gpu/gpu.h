#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "tests/simulated_gpu/clock.h"

/// The model behind the CUDA calls. Work takes effect as it is submitted; what streams and events
/// keep is only when a GPU would have done it. Streams never compete for the GPU.
namespace ksweep::simulated {

using clock::Nanoseconds;

struct Work {
  enum class Kind : std::uint8_t { kernel, to_device, to_host, on_device, fill, bookkeeping };

  Kind kind = Kind::kernel;
  const char* name = "kernel";
  Nanoseconds duration = 2000;
  std::size_t bytes = 0;  ///< Copied, or of dynamic shared memory.
  dim3 grid, block;
  /// What it does to memory: at once, or if it is captured, at each replay.
  std::function<void()> effect;
};

inline constexpr int registers_per_thread = 32;

}  // namespace ksweep::simulated

struct CUgraph_st {
  unsigned long long id = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  bool invalidated = false;
  std::vector<cudaStream_t>
      streams;  ///< The one that began the capture, then those forked from it.
  std::vector<ksweep::simulated::Work> work;
};

struct CUstream_st {
  int gpu = 0;
  bool blocking = true;  ///< It takes turns with the legacy stream.
  std::uint32_t id = 0;
  ksweep::simulated::Nanoseconds idle_at = 0;
  std::deque<ksweep::simulated::Nanoseconds> queue;  ///< When each launch ends.
  cudaGraph_t capture = nullptr;
};

struct CUevent_st {
  int gpu = 0;
  bool timed = true;
  ksweep::simulated::Nanoseconds at = -1;  ///< Until it is recorded.
  unsigned long long capture = 0;
};

struct CUctx_st {
  int number = 0;  ///< NVML's.
  bool open = false;
  CUstream_st legacy;
  CUstream_st per_thread;
  ksweep::simulated::Nanoseconds blocking_idle_at = 0;
  ksweep::simulated::Nanoseconds idle_at = 0;
  ksweep::simulated::Nanoseconds held_until = 0;  ///< By cuCtxWaitEvent.
  std::size_t used_bytes = 0;
};

namespace ksweep::simulated {

struct Process {
  std::deque<CUctx_st> contexts;  ///< For each visible GPU.
  cudaGraph_t capture = nullptr;
  cudaError_t fault = cudaSuccess;   ///< Of a kernel. It shows at the next wait,
  cudaError_t sticky = cudaSuccess;  ///< and then in every call.
  std::size_t bytes_filled = 0;
};

struct Thread {
  int gpu = 0;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
};

/// Every call holds it.
std::unique_lock<std::recursive_mutex> lock();
Process& process();
Thread& thread();
CUctx_st& context();
/// For tests: a process that has not used CUDA yet, with the settings as they are now.
void restart();

/// Leaves the error for cudaGetLastError.
cudaError_t fail(cudaError_t error);
/// Fails, and invalidates the capture.
cudaError_t spoil_capture(cudaError_t error);
/// Opens the current context if need be, and fails if it cannot be used.
cudaError_t enter();
/// The same, for a call that a capture does not allow.
cudaError_t enter_outside_capture();

CUstream_st& stream_of(cudaStream_t handle);
/// Takes the stream for so long, after all that it must wait for. Returns when that begins.
Nanoseconds occupy(CUstream_st& stream, Nanoseconds duration);
/// Whether it is the legacy stream, and would have to wait for one that is being captured.
bool meets_capture(const CUstream_st& stream);
/// Fails if the stream takes no work now.
cudaError_t admit(const CUstream_st& stream);
cudaError_t submit(cudaStream_t handle, const Work& work);
cudaError_t replay(cudaStream_t handle, const std::vector<Work>& work);
cudaError_t wait_until(Nanoseconds time);

}  // namespace ksweep::simulated
