// The driver's calls that PyTorch, Triton and the timing library make. Its error codes are the
// runtime's.

#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>

#include "tests/simulated_gpu/gpu.h"
#include "tests/simulated_gpu/memory.h"
#include "tests/simulated_gpu/settings.h"

using namespace ksweep::simulated;

namespace {

/// The driver leaves nothing for cudaGetLastError.
template <typename Call>
CUresult through_runtime(const Call& call) {
  const auto held = lock();
  const cudaError_t before = thread().last_error;
  const cudaError_t error = call();
  thread().last_error = before;
  return static_cast<CUresult>(error);
}

template <typename Action>
CUresult on_whole_context(const Action& action) {
  if (settings().context_events == 0) return CUDA_ERROR_NOT_SUPPORTED;
  return through_runtime([&] {
    if (process().capture != nullptr) return spoil_capture(cudaErrorStreamCaptureUnsupported);
    action();
    return enter();
  });
}

}  // namespace

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* status) {
  // PyTorch looks up dozens that it never calls, and insists on finding them.
  constexpr auto unsupported = +[] { return CUDA_ERROR_NOT_SUPPORTED; };
  *function = ::dlsym(RTLD_DEFAULT, name);
  if (*function == nullptr) *function = reinterpret_cast<void*>(unsupported);
  if (status != nullptr) *status = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  static const std::map<CUresult, const char*> names{
      {CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
      {CUDA_ERROR_ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS"}};
  *name = names.contains(error) ? names.at(error) : "CUDA_ERROR_SIMULATED";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  static const auto real =
      reinterpret_cast<decltype(&cudaGetErrorString)>(::dlsym(RTLD_DEFAULT, "cudaGetErrorString"));
  *text = real(static_cast<cudaError_t>(error));
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  return static_cast<CUresult>(cudaDriverGetVersion(version));
}

CUresult cuDevicePrimaryCtxGetState(CUdevice gpu, unsigned* flags, int* active) {
  const auto held = lock();
  *flags = 0;
  *active = process().contexts.at(gpu).open ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* current) {
  *current = &context();
  return CUDA_SUCCESS;
}

// The context above is always current, and has no limits to set. Triton links these all the same.
CUresult cuCtxSetCurrent(CUcontext /*current*/) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* /*primary*/, CUdevice /*gpu*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuCtxGetLimit(std::size_t* /*value*/, CUlimit /*limit*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuCtxSetLimit(CUlimit /*limit*/, std::size_t /*value*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGet(CUdevice* gpu, int ordinal) {
  *gpu = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* gpu) { return cuDeviceGet(gpu, thread().gpu); }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice gpu) {
  return through_runtime(
      [&] { return cudaDeviceGetAttribute(value, static_cast<cudaDeviceAttr>(attribute), gpu); });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER) return CUDA_ERROR_NOT_SUPPORTED;
  *static_cast<CUdeviceptr*>(value) = address;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return is_on_device(reinterpret_cast<void*>(address)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuCtxWaitEvent(CUcontext whole, CUevent event) {
  return on_whole_context([&] { whole->held_until = std::max(whole->held_until, event->at); });
}

CUresult cuCtxRecordEvent(CUcontext whole, CUevent event) {
  return on_whole_context([&] { event->at = whole->idle_at; });
}

CUresult cuCtxSynchronize() { return through_runtime(cudaDeviceSynchronize); }

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return through_runtime([&] { return cudaEventCreateWithFlags(event, flags); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return through_runtime([&] { return cudaEventRecord(event, stream); });
}

CUresult cuEventQuery(CUevent event) {
  return through_runtime([&] { return cudaEventQuery(event); });
}

#undef cuEventElapsedTime  // The timer asks for the version that every driver has.
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return through_runtime([&] { return cudaEventElapsedTime(milliseconds, start, end); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return through_runtime([&] { return cudaStreamWaitEvent(stream, event, flags); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return through_runtime([&] { return cudaStreamCreateWithFlags(stream, flags); });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  return through_runtime([&] { return cudaMalloc(reinterpret_cast<void**>(address), bytes); });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, std::size_t bytes,
                         CUstream stream) {
  return through_runtime(
      [&] { return cudaMemsetAsync(reinterpret_cast<void*>(address), value, bytes, stream); });
}
