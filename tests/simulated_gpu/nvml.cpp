// NVML, as ksweep and PyTorch use it. It has no function that changes a setting.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "tests/simulated_gpu/machine.h"
#include "tests/simulated_gpu/settings.h"

using namespace ksweep::simulated;

namespace {

constexpr int not_supported = 3;
constexpr int not_found = 6;
constexpr int insufficient_size = 7;
constexpr int gpu_is_lost = 15;
constexpr int sm_clock = 1;

/// A handle is the GPU's number.
using Handle = std::intptr_t;

int answer(unsigned* to, std::int64_t value) {
  *to = static_cast<unsigned>(value);
  return 0;
}

}  // namespace

extern "C" {

int nvmlInit() { return 0; }
int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }

int nvmlSystemGetDriverVersion(char* text, unsigned size) {
  std::snprintf(text, size, "simulated");
  return 0;
}

int nvmlSystemGetCudaDriverVersion_v2(int* version) { return cudaDriverGetVersion(version); }
int nvmlDeviceGetCount_v2(unsigned* count) { return answer(count, settings().gpus); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Handle* gpu) {
  *gpu = index;
  return std::cmp_less(index, settings().gpus) ? 0 : not_found;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, Handle* gpu) {
  constexpr const char* shared = "GPU-00000000-0000-0000-0000-0000000000";
  const std::size_t length = std::strlen(shared);
  if (std::strlen(uuid) != length + 2 || std::strncmp(uuid, shared, length) != 0) return not_found;
  return nvmlDeviceGetHandleByIndex_v2(std::strtoul(uuid + length, nullptr, 16), gpu);
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* /*bus*/, Handle* gpu) {
  return nvmlDeviceGetHandleByIndex_v2(0, gpu);
}

int nvmlDeviceGetClockInfo(Handle gpu, int clock, unsigned* mhz) {
  if (machine::is_lost(static_cast<int>(gpu))) return gpu_is_lost;
  return answer(mhz, clock == sm_clock ? settings().sm_mhz : 2600);
}

int nvmlDeviceGetDefaultApplicationsClock(Handle /*gpu*/, int /*clock*/, unsigned* mhz) {
  return answer(mhz, Settings{}.sm_mhz);
}

int nvmlDeviceGetMaxClockInfo(Handle /*gpu*/, int /*clock*/, unsigned* mhz) {
  return answer(mhz, 2100);
}

int nvmlDeviceGetCurrentClocksEventReasons(Handle /*gpu*/, unsigned long long* reasons) {
  *reasons = settings().clock_reasons;
  return 0;
}

/// Like the real one, it asks for more room than it needs.
int nvmlDeviceGetComputeRunningProcesses_v3(Handle gpu, unsigned* count, void* /*list*/) {
  const std::int64_t found =
      machine::count_contexts(static_cast<int>(gpu)) + settings().other_processes;
  const bool fits = std::cmp_greater_equal(*count, found);
  answer(count, found + (fits ? 0 : 5));
  return fits ? 0 : insufficient_size;
}

// PyTorch insists on finding these before it reports a lack of memory.
int nvmlDeviceGetComputeRunningProcesses(Handle /*gpu*/, unsigned* count) {
  return answer(count, 0);
}
int nvmlDeviceGetNvLinkRemoteDeviceType() { return not_supported; }
int nvmlDeviceGetNvLinkRemotePciInfo_v2() { return not_supported; }
int nvmlDeviceGetGpuFabricInfoV() { return not_supported; }
}
