#include "harness/timer/cuda_device.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "harness/core/errors.h"
#include "harness/timer/blocking_kernel.h"

namespace ksweep {

std::string driver_cuda_version() {
  const Driver driver;
  int version = 0;
  if (!driver.version || driver.version(&version) != 0 || version == 0) return "";
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

CudaDevice::CudaDevice(std::function<Driver::Stream()> current_stream)
    : current_stream_(std::move(current_stream)) {
  if (driver_.library == nullptr) throw MachineError("no NVIDIA driver is loaded");
  check(driver_.current_context(&context_), "finding the GPU");
  int gpu = 0;
  int cache_bytes = 0;
  check(driver_.current_gpu(&gpu), "finding the GPU");
  check(driver_.attribute(&cache_bytes, Driver::l2_cache_size, gpu), "finding the GPU's cache");
  // Twice the cache's size, since a cache does not always evict its oldest line.
  flush_bytes_ = 2 * static_cast<std::size_t>(cache_bytes);

  CUmod_st* module = nullptr;
  check(driver_.load_module(&module, blocking_kernel_ptx),
        "compiling the timer's PTX, which needs the driver's libnvidia-ptxjitcompiler and "
        "CUDA_DISABLE_PTX_JIT unset");
  check(driver_.find_kernel(&blocking_kernel_, module, blocking_kernel_name),
        "loading the timer's kernel");
  block(nullptr, {});
  check(driver_.synchronize(), "running the timer's kernel");

  start_ = make_event(0);
  stop_ = make_event(0);
  idle_ = make_event(0);
  link_ = make_event(Driver::without_time);
  holds_every_stream_ = driver_.record_all && driver_.make_all_wait &&
                        driver_.record_all(context_, link_) == 0 &&
                        driver_.make_all_wait(context_, link_) == 0;
}

Provenance CudaDevice::facts() const {
  return {{"holds_every_stream", holds_every_stream_ ? "true" : "false"},
          {"driver_cuda", driver_cuda_version()}};
}

void CudaDevice::check(int error, const char* doing) const {
  if (error == 0) return;
  const char* name = nullptr;
  const char* text = nullptr;
  if (driver_.error_name(error, &name) != 0 || driver_.error_text(error, &text) != 0)
    throw MachineError("CUDA error while {}: number {}", doing, error);
  throw MachineError("CUDA error while {}: {} ({})", doing, name, text);
}

/// A launch that was refused leaves no work behind, and would be timed as a very fast kernel.
void CudaDevice::check_launches() const {
  if (const int error = driver_.take_launch_error ? driver_.take_launch_error() : 0) {
    throw MachineError("CUDA error while launching the case's kernels: {} ({})",
                       driver_.launch_error_name(error), driver_.launch_error_text(error));
  }
}

Driver::Event CudaDevice::make_event(unsigned flags) const {
  Driver::Event event = nullptr;
  check(driver_.create_event(&event, flags), "creating an event");
  return event;
}

Driver::Stream CudaDevice::make_stream(unsigned flags) const {
  Driver::Stream stream = nullptr;
  check(driver_.create_stream(&stream, flags), "creating a stream");
  return stream;
}

double CudaDevice::nanoseconds_between(Driver::Event first, Driver::Event second) const {
  float milliseconds = 0;
  check(driver_.elapsed_ms(&milliseconds, first, second), "reading a sample");
  return static_cast<double>(milliseconds) * 1e6;
}

void CudaDevice::block(Driver::Stream stream, Nanos duration) const {
  std::int64_t nanoseconds = duration.count();
  std::array<void*, 1> arguments{&nanoseconds};
  check(driver_.launch(blocking_kernel_, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr),
        "launching the timer's kernel");
}

void CudaDevice::hold_every_stream(Driver::Stream stream, Nanos hold) {
  block(stream, hold);
  if (!holds_every_stream_) return;
  check(driver_.record(link_, stream), "blocking the other streams");
  check(driver_.make_all_wait(context_, link_), "blocking the other streams");
}

void CudaDevice::join_every_stream(Driver::Stream stream) {
  if (!holds_every_stream_) {
    synchronize();
    return;
  }
  check(driver_.record_all(context_, link_), "waiting for the other streams");
  check(driver_.wait(stream, link_, 0), "waiting for the other streams");
}

Sample CudaDevice::time(const Loop& loop, std::int64_t iterations, Nanos hold) {
  synchronize();
  const Driver::Stream stream = current_stream_();
  const auto has_begun = [&] { return hold > Nanos{} && driver_.query(start_) == 0; };
  if (hold > Nanos{}) hold_every_stream(stream, hold);
  const Clock::time_point first_queued = Clock::now();
  check(driver_.record(start_, stream), "recording the start of a sample");
  const Clock::time_point began = Clock::now();
  loop(iterations);
  const double host_ns = nanoseconds_since(began);
  check(driver_.record(stop_, stream), "recording the end of a sample");
  check_launches();
  bool started_early = !holds_every_stream_ && has_begun();
  Clock::time_point last_queued = Clock::now();
  join_every_stream(stream);
  check(driver_.record(idle_, stream), "recording the end of all work");
  if (holds_every_stream_) {  // Otherwise the host has waited for the other streams.
    last_queued = Clock::now();
    started_early = has_begun();
  }
  synchronize();
  if (current_stream_() != stream)
    throw MachineError("the workload left another stream current, where the timer cannot see it");
  const double elapsed_ns = nanoseconds_between(start_, stop_);
  const double stray_ns = nanoseconds_between(stop_, idle_);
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
  if (marks_ == nullptr) marks_ = make_stream(Driver::non_blocking);
  block(marks_, {});
  synchronize();
}

void CudaDevice::flush_cache() {
  if (flush_buffer_ == 0)
    check(driver_.allocate(&flush_buffer_, flush_bytes_), "making room to flush the cache");
  check(driver_.fill(flush_buffer_, 0, flush_bytes_, current_stream_()), "flushing the cache");
}

void CudaDevice::synchronize() {
  check_launches();
  check(driver_.synchronize(), "running the case's kernels");
}

}  // namespace ksweep
