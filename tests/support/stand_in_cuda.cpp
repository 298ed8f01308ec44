#include "tests/support/stand_in_cuda.h"

#include <cuda_profiler_api.h>
#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <utility>

#include "kernels/spin/launch.h"

namespace ksweep::testing {

StandInGpu& gpu() {
  static StandInGpu state;
  return state;
}

void StandInGpu::launch(cudaStream_t stream, double duration_us) {
  if (!replaying) host_us += launch_us;
  if (!replaying && queued_until_us.size() == 1000) {
    host_us = std::max(host_us, queued_until_us.front());
    queued_until_us.pop_front();
  }
  busy_until_us[stream] = std::max(busy_until_us[stream], host_us) + duration_us;
  if (!replaying) queued_until_us.push_back(busy_until_us[stream]);
}

std::chrono::nanoseconds StandInGpu::now() const {
  return std::chrono::nanoseconds{std::llround(host_us * 1e3)};
}

}  // namespace ksweep::testing

using ksweep::testing::gpu;

cudaError_t ksweep::kernels::launch_spin(cudaStream_t stream, std::int64_t nanoseconds) {
  gpu().launch(stream, static_cast<double>(nanoseconds) / 1e3);
  return gpu().probe_error;
}

// NOLINTBEGIN(readability-identifier-naming): these names are NVIDIA's.
struct CUevent_st {
  std::optional<double> reached_us;
};

cudaError_t cudaGetDeviceCount(int* count) {
  if (gpu().count_error == cudaSuccess) *count = 2;
  return gpu().count_error;
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = gpu().driver_version;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* runtimeVersion) {
  *runtimeVersion = 13000;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  gpu().selected = device;
  return device < 2 ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int /*device*/) {
  *prop = {};
  std::strcpy(static_cast<char*>(prop->name), "Stand-in");
  prop->uuid.bytes[0] = static_cast<char>(0xAB);
  prop->uuid.bytes[15] = 1;
  prop->l2CacheSize = 1 << 20;
  prop->major = 8;
  prop->minor = 6;
  prop->totalGlobalMem = std::size_t{80} << 30U;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *free = gpu().free_bytes;
  *total = std::size_t{80} << 30U;
  return gpu().sticky_error;
}

cudaError_t cudaGetLastError() { return std::exchange(gpu().last_error, cudaSuccess); }

const char* cudaGetErrorName(cudaError_t error) {
  if (error == cudaErrorIllegalAddress) return "cudaErrorIllegalAddress";
  return error == cudaErrorInvalidConfiguration ? "cudaErrorInvalidConfiguration" : "another";
}

const char* cudaGetErrorString(cudaError_t /*error*/) { return "from the stand-in"; }

cudaError_t cudaDeviceSynchronize() {
  for (const auto& [stream, until] : gpu().busy_until_us) {
    gpu().host_us = std::max(gpu().host_us, until);
  }
  return gpu().sticky_error;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  ++gpu().live_events;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  --gpu().live_events;
  return gpu().sticky_error;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  event->reached_us = std::max(gpu().busy_until_us[stream], gpu().host_us);
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (event->reached_us <= gpu().host_us) return cudaSuccess;
  return gpu().last_error = cudaErrorNotReady;
}

cudaError_t cudaMalloc(void** devPtr, std::size_t /*size*/) {
  *devPtr = &gpu();
  return cudaSuccess;
}

cudaError_t cudaFree(void* /*devPtr*/) { return cudaSuccess; }

cudaError_t cudaMemsetAsync(void* /*devPtr*/, int /*value*/, std::size_t count,
                            cudaStream_t stream) {
  gpu().launch(stream, gpu().memset_us);
  gpu().flushed = count >= 1U << 20U;
  return cudaSuccess;
}

cudaError_t cudaProfilerStart() { return cudaSuccess; }
cudaError_t cudaProfilerStop() { return cudaSuccess; }

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  if (!start->reached_us || !end->reached_us) return cudaErrorInvalidResourceHandle;
  if (*end->reached_us > gpu().host_us) return cudaErrorNotReady;
  *ms = static_cast<float>((*end->reached_us - *start->reached_us) / 1000);
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming)
