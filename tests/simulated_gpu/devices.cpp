// The runtime's calls about devices and errors. The texts of errors are the real library's.

#include <cstring>
#include <limits>
#include <utility>

#include "tests/simulated_gpu/gpu.h"
#include "tests/simulated_gpu/settings.h"

using namespace ksweep::simulated;

cudaError_t cudaGetLastError() { return std::exchange(thread().last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return thread().last_error; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = static_cast<int>(settings().driver);
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (settings().driver / 1000 < CUDART_VERSION / 1000) return fail(cudaErrorInsufficientDriver);
  if (process().contexts.empty()) return fail(cudaErrorNoDevice);
  *count = static_cast<int>(process().contexts.size());
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* gpu) {
  *gpu = thread().gpu;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  const auto held = lock();
  if (gpu < 0 || gpu >= std::ssize(process().contexts)) return fail(cudaErrorInvalidDevice);
  thread().gpu = gpu;
  return context().open ? cudaSuccess : enter();
}

/// The limits are an H100's.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  if (gpu < 0 || gpu >= std::ssize(process().contexts)) return fail(cudaErrorInvalidDevice);
  cudaDeviceProp& p = *properties = {};
  std::strcpy(p.name, "simulated GPU");
  p.uuid.bytes[15] = static_cast<char>(process().contexts[gpu].number);
  p.major = 9;
  p.totalGlobalMem = static_cast<std::size_t>(settings().memory_mib) << 20U;
  p.l2CacheSize = 50 << 20;
  p.multiProcessorCount = 132;
  p.warpSize = p.maxBlocksPerMultiProcessor = 32;
  p.sharedMemPerBlock = 48 << 10;
  p.sharedMemPerBlockOptin = 227 << 10;
  p.sharedMemPerMultiprocessor = 228 << 10;
  p.regsPerBlock = p.regsPerMultiprocessor = 64 << 10;
  p.maxThreadsPerMultiProcessor = 2048;
  p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = 1024;
  p.maxThreadsDim[2] = 64;
  p.maxGridSize[0] = std::numeric_limits<int>::max();
  p.maxGridSize[1] = p.maxGridSize[2] = 65535;
  p.unifiedAddressing = 1;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int gpu) {
  cudaDeviceProp p{};
  if (const cudaError_t error = cudaGetDeviceProperties(&p, gpu)) return error;
  std::map<cudaDeviceAttr, std::size_t> known{
      {cudaDevAttrComputeCapabilityMajor, p.major},
      {cudaDevAttrL2CacheSize, p.l2CacheSize},
      {cudaDevAttrMultiProcessorCount, p.multiProcessorCount},
      {cudaDevAttrWarpSize, p.warpSize},
      {cudaDevAttrMaxSharedMemoryPerBlock, p.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, p.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, p.sharedMemPerMultiprocessor},
      {cudaDevAttrMaxRegistersPerBlock, p.regsPerBlock},
      {cudaDevAttrMaxThreadsPerBlock, p.maxThreadsPerBlock},
      {cudaDevAttrMaxGridDimX, p.maxGridSize[0]}};
  *value = static_cast<int>(known[attribute]);
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int /*gpu*/, int /*peer*/) {
  *can = 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  const auto held = lock();
  if (process().capture != nullptr) return spoil_capture(cudaErrorStreamCaptureUnsupported);
  if (const cudaError_t error = enter()) return error;
  return wait_until(context().idle_at);
}

// Their own header comes only with the whole toolkit.
extern "C" cudaError_t cudaProfilerStart() { return cudaSuccess; }
extern "C" cudaError_t cudaProfilerStop() { return cudaSuccess; }
