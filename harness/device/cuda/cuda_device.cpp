#include "harness/device/cuda/cuda_device.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "harness/core/errors.h"
#include "harness/device/cuda/probe.h"

namespace ksweep {
namespace {

std::string describe(cudaError_t error) {
  return fmt::format("{} ({})", cudaGetErrorName(error), cudaGetErrorString(error));
}

void check(cudaError_t error, const char* doing) {
  if (error == cudaSuccess) return;
  throw MachineError(fmt::format("CUDA error while {}: {}", doing, describe(error)));
}

std::string version_text(cudaError_t (*query)(int*)) {
  int version = 0;
  if (query(&version) != cudaSuccess || version == 0) return "none";
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace

CudaSurvey count_gpus() {
  int count = 0;  // Left unwritten without a driver.
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess && count > 0) return {.usable = count};
  cudaGetLastError();
  const std::string driver = version_text(cudaDriverGetVersion);
  if (driver == "none" || error == cudaErrorStubLibrary) {
    return {.obstacle = "no NVIDIA driver is loaded. Install one, or give the container the GPU"};
  }
  if (error == cudaErrorInsufficientDriver) {
    return {.obstacle = fmt::format(
                "its driver supports CUDA {} and this build needs {}.{}. Update the driver, or "
                "build with PYTHON= a PyTorch for an older CUDA",
                driver, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10)};
  }
  return {.obstacle = fmt::format("CUDA reports {}. Check nvidia-smi and CUDA_VISIBLE_DEVICES",
                                  describe(error == cudaSuccess ? cudaErrorNoDevice : error))};
}

CudaDevice::CudaDevice(int index, std::function<cudaStream_t()> current_stream)
    : index_(index), current_stream_(std::move(current_stream)) {
  check(cudaSetDevice(index), "selecting the GPU");
  check(cudaGetDeviceProperties(&properties_, index), "reading the GPU's properties");
  const cudaError_t launched = launch_probe(nullptr);
  if (launched == cudaErrorNoKernelImageForDevice || launched == cudaErrorUnsupportedPtxVersion) {
    throw MachineError(fmt::format(
        "this build has no code for the {0} (sm_{1}{2}); rebuild on this machine, or with "
        "-DCMAKE_CUDA_ARCHITECTURES={1}{2}",
        static_cast<const char*>(properties_.name), properties_.major, properties_.minor));
  }
  check(launched, "launching a first kernel");
  check(cudaDeviceSynchronize(), "running a first kernel");
  start_ = make_event();
  stop_ = make_event();
}

CudaDevice::Event CudaDevice::make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "creating a timing event");
  return Event{event};
}

std::string CudaDevice::name() const { return fmt::format("cuda:{}", index_); }

// Events resolve half a microsecond, and a sample's first launch adds several.
Nanos CudaDevice::shortest_sample() const { return std::chrono::milliseconds{1}; }

std::int64_t CudaDevice::total_bytes() const {
  return static_cast<std::int64_t>(properties_.totalGlobalMem);
}

Provenance CudaDevice::facts() const {
  return {{"device_name", static_cast<const char*>(properties_.name)},
          {"compute_capability", fmt::format("{}.{}", properties_.major, properties_.minor)},
          {"device_memory_bytes", std::to_string(total_bytes())},
          {"cuda", version_text(cudaRuntimeGetVersion)},
          {"driver_cuda", version_text(cudaDriverGetVersion)}};
}

Sample CudaDevice::time(const Loop& loop, std::int64_t iterations) {
  synchronize();
  cudaStream_t stream = current_stream_();
  check(cudaEventRecord(start_.get(), stream), "recording the start of a sample");
  const auto began = std::chrono::steady_clock::now();
  loop(iterations);
  const std::chrono::duration<double, std::nano> host = std::chrono::steady_clock::now() - began;
  check(cudaEventRecord(stop_.get(), stream), "recording the end of a sample");
  synchronize();
  if (current_stream_() != stream) {
    throw MachineError("the workload left another stream current, where the timer cannot see it");
  }
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "reading a sample");
  return {.elapsed_ns = static_cast<double>(milliseconds) * 1e6, .host_ns = host.count()};
}

void CudaDevice::synchronize() {
  // A launch that was refused leaves no work behind, and would be timed as a very fast kernel.
  check(cudaGetLastError(), "launching the case's kernels");
  check(cudaDeviceSynchronize(), "running the case's kernels");
}

bool CudaDevice::is_healthy() noexcept {
  cudaGetLastError();  // Clears all but sticky errors.
  return cudaDeviceSynchronize() == cudaSuccess;
}

bool CudaDevice::is_nearly_full() noexcept {
  std::size_t free = 0;
  std::size_t total = 0;
  return cudaMemGetInfo(&free, &total) == cudaSuccess &&
         free < std::max(total / 50, std::size_t{256} << 20U);
}

}  // namespace ksweep
