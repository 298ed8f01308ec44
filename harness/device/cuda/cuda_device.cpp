#include "harness/device/cuda/cuda_device.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "harness/core/errors.h"
#include "harness/device/cuda/profiler_api.h"
#include "kernels/spin/launch.h"

namespace ksweep {
namespace {

std::string describe(cudaError_t error) {
  return fmt::format("{} ({})", cudaGetErrorName(error), cudaGetErrorString(error));
}

void check(cudaError_t error, const char* doing) {
  if (error == cudaSuccess) return;
  throw MachineError("CUDA error while {}: {}", doing, describe(error));
}

void check(CUresult error, const char* doing) { check(static_cast<cudaError_t>(error), doing); }

/// Null if the driver lacks it. The driver's own library is not linked, since a machine without a
/// GPU has none.
template <typename Function>
Function from_driver(const char* name) {
  void* found = nullptr;
#if CUDART_VERSION >= 12050
  const cudaError_t error =
      cudaGetDriverEntryPointByVersion(name, &found, 12050, cudaEnableDefault);
#else  // It asks for the version of the runtime that is loaded, which is PyTorch's.
  const cudaError_t error = cudaGetDriverEntryPoint(name, &found, cudaEnableDefault);
#endif
  if (error != cudaSuccess) cudaGetLastError();
  return reinterpret_cast<Function>(found);
}

std::string version_text(cudaError_t (*query)(int*)) {
  int version = 0;
  if (query(&version) != cudaSuccess || version == 0) return "none";
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

/// As NVML and nvidia-smi write it.
std::string uuid_text(const cudaUUID_t& uuid) {
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text +=
        fmt::format("{}{:02x}", starts_group ? "-" : "", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

double nanoseconds_between(cudaEvent_t first, cudaEvent_t second) {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, first, second), "reading a sample");
  return static_cast<double>(milliseconds) * 1e6;
}

}  // namespace

protocol::Gpus count_gpus() {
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
  const cudaError_t launched = kernels::launch_spin(nullptr, 0);
  if (launched == cudaErrorNoKernelImageForDevice || launched == cudaErrorUnsupportedPtxVersion) {
    throw MachineError(
        "this build has no code for the {0} (sm_{1}{2}); rebuild on this machine, or with "
        "-DCMAKE_CUDA_ARCHITECTURES={1}{2}",
        static_cast<const char*>(properties_.name), properties_.major, properties_.minor);
  }
  check(launched, "launching a first kernel");
  check(cudaDeviceSynchronize(), "running a first kernel");
  start_ = make_event(cudaEventDefault);
  stop_ = make_event(cudaEventDefault);
  idle_ = make_event(cudaEventDefault);
  link_ = make_event(cudaEventDisableTiming);
  whole_ = find_whole_context();
}

CudaDevice::Event CudaDevice::make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  return Event{event};
}

std::optional<CudaDevice::WholeContext> CudaDevice::find_whole_context() const {
  WholeContext whole{.wait = from_driver<decltype(WholeContext::wait)>("cuCtxWaitEvent"),
                     .record = from_driver<decltype(WholeContext::record)>("cuCtxRecordEvent")};
  const auto current = from_driver<decltype(&cuCtxGetCurrent)>("cuCtxGetCurrent");
  const bool works = whole.wait != nullptr && whole.record != nullptr &&
                     current(&whole.context) == CUDA_SUCCESS &&
                     whole.record(whole.context, link_.get()) == CUDA_SUCCESS &&
                     whole.wait(whole.context, link_.get()) == CUDA_SUCCESS;
  return works ? std::optional{whole} : std::nullopt;
}

std::string CudaDevice::name() const { return fmt::format("cuda:{}", index_); }

std::int64_t CudaDevice::total_bytes() const {
  return static_cast<std::int64_t>(properties_.totalGlobalMem);
}

Provenance CudaDevice::facts() const {
  return {{"device_name", static_cast<const char*>(properties_.name)},
          {"device_uuid", uuid_text(properties_.uuid)},
          {"gpus", std::to_string(count_gpus().usable)},
          {"compute_capability", fmt::format("{}.{}", properties_.major, properties_.minor)},
          {"device_memory_bytes", std::to_string(total_bytes())},
          {"holds_every_stream", whole_ ? "true" : "false"},
          {"cuda", version_text(cudaRuntimeGetVersion)},
          {"driver_cuda", version_text(cudaDriverGetVersion)}};
}

// The blocking kernel waits for a time and not for a flag, so no work can deadlock behind it.
void CudaDevice::hold_every_stream(cudaStream_t stream, Nanos hold) {
  check(kernels::launch_spin(stream, hold.count()), "blocking the stream");
  if (!whole_) return;
  check(cudaEventRecord(link_.get(), stream), "blocking the other streams");
  check(whole_->wait(whole_->context, link_.get()), "blocking the other streams");
}

void CudaDevice::join_every_stream(cudaStream_t stream) {
  if (!whole_) {
    synchronize();
    return;
  }
  check(whole_->record(whole_->context, link_.get()), "waiting for the other streams");
  check(cudaStreamWaitEvent(stream, link_.get()), "waiting for the other streams");
}

Sample CudaDevice::time(const Loop& loop, std::int64_t iterations, Nanos hold) {
  synchronize();
  cudaStream_t stream = current_stream_();
  const auto has_begun = [&] {
    const bool begun = hold > Nanos{} && cudaEventQuery(start_.get()) == cudaSuccess;
    cudaGetLastError();  // "Not ready" is no failure.
    return begun;
  };
  if (hold > Nanos{}) hold_every_stream(stream, hold);
  const Clock::time_point first_queued = Clock::now();
  check(cudaEventRecord(start_.get(), stream), "recording the start of a sample");
  const Clock::time_point began = Clock::now();
  loop(iterations);
  const double host_ns = nanoseconds_since(began);
  check(cudaEventRecord(stop_.get(), stream), "recording the end of a sample");
  check(cudaGetLastError(), "launching the case's kernels");
  bool started_early = !whole_ && has_begun();
  Clock::time_point last_queued = Clock::now();
  join_every_stream(stream);
  check(cudaEventRecord(idle_.get(), stream), "recording the end of all work");
  if (whole_) {  // Otherwise the host has waited for the other streams.
    last_queued = Clock::now();
    started_early = has_begun();
  }
  synchronize();
  if (current_stream_() != stream) {
    throw MachineError("the workload left another stream current, where the timer cannot see it");
  }
  const double elapsed_ns = nanoseconds_between(start_.get(), stop_.get());
  const double stray_ns = nanoseconds_between(stop_.get(), idle_.get());
  // An idle GPU reaches each event when the host does, however late that is.
  const double queueing_ns = nanoseconds_since(first_queued, last_queued);
  const double lag_ns = hold > Nanos{} ? stray_ns : elapsed_ns + stray_ns - queueing_ns;
  return {.elapsed_ns = elapsed_ns,
          .host_ns = host_ns,
          .stray_ns = stray_ns,
          .overrun_ns = std::max(0.0, std::min(stray_ns, lag_ns)),
          .started_early = started_early};
}

void CudaDevice::mark() {
  synchronize();
  if (!marks_) {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    marks_.reset(stream);
  }
  check(kernels::launch_spin(marks_.get(), 0), "marking a sample");
  synchronize();
}

// Twice the cache's size, since it does not always evict its oldest line.
void CudaDevice::flush_cache() {
  const std::size_t bytes = 2 * static_cast<std::size_t>(properties_.l2CacheSize);
  if (!flush_buffer_) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "making room to flush the cache");
    flush_buffer_.reset(memory);
  }
  check(cudaMemsetAsync(flush_buffer_.get(), 0, bytes, current_stream_()), "flushing the cache");
}

void CudaDevice::set_profiling(bool on) {
  check(on ? cudaProfilerStart() : cudaProfilerStop(), "signalling the profiler");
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

std::optional<MemoryLeft> CudaDevice::memory_left() noexcept {
  std::size_t free = 0;
  std::size_t total = 0;
  if (cudaMemGetInfo(&free, &total) != cudaSuccess) return std::nullopt;
  return MemoryLeft{static_cast<std::int64_t>(free), static_cast<std::int64_t>(total)};
}

}  // namespace ksweep
