// The timing library's functions, which ksweep/_worker/timer.py calls through ctypes. Those that
// can fail return a reply of the protocol as JSON, which stays valid until the next call.

#include <memory>

#include "harness/protocol/messages.h"
#include "harness/timer/cpu_device.h"
#include "harness/timer/cuda_device.h"
#include "harness/timer/timing.h"
#include "profiling/cupti/tracer.h"
#include "profiling/nvtx/range.h"

namespace ksweep {

/// Work that is written in Python or in the scenario library. No exception can cross into this
/// library, so the function returns false after one, and its own side keeps the exception.
struct Callback {
  bool (*function)(void* context, std::int64_t calls);
  void* context;
};

namespace {

struct CallbackFailed {};

Loop loop_of(Callback callback) {
  return [callback](std::int64_t calls) {
    if (!callback.function(callback.context, calls)) throw CallbackFailed{};
  };
}

std::function<void()> action_of(Callback callback) {
  if (callback.function == nullptr) return {};
  return [loop = loop_of(callback)] { loop(1); };
}

std::unique_ptr<Device>& the_device() {
  static std::unique_ptr<Device> device;
  return device;
}

const char* kept(std::string text) {
  static std::string latest;
  latest = std::move(text);
  return latest.c_str();
}

/// Null if a callback failed.
const char* reply_from(const std::function<protocol::Reply()>& serve) noexcept {
  try {
    return kept(protocol::encode(serve()));
  } catch (const CallbackFailed&) {
    return nullptr;
  } catch (const std::exception& error) {
    return kept(protocol::encode(protocol::Failure{.evidence = error.what()}));
  }
}

}  // namespace

extern "C" {

const char* ksweep_driver_version() { return kept(driver_cuda_version()); }

const char* ksweep_open_cpu(std::int64_t cache_bytes) {
  return reply_from([=] {
    the_device() = std::make_unique<CpuDevice>(cache_bytes);
    return protocol::Ready{.method = the_device()->method()};
  });
}

/// With a `capturable` place, it also makes a stream that a graph can capture.
const char* ksweep_open_gpu(Driver::Stream (*current_stream)(), const char* cupti_library,
                            Driver::Stream* capturable) {
  return reply_from([=] {
    auto gpu = std::make_unique<CudaDevice>(current_stream);
    if (capturable != nullptr) *capturable = gpu->make_blocking_stream();
    protocol::Ready ready{.provenance = gpu->facts(), .method = gpu->method()};
    ready.provenance["cupti"] = profiling::load_cupti(cupti_library);
    the_device() = std::move(gpu);
    return ready;
  });
}

const char* ksweep_measure(const char* line, Callback loop, Callback before_call,
                           Callback after_sample) {
  return reply_from([=] {
    const auto request = std::get<protocol::Measure>(protocol::decode_request(line));
    const auto take = request.method == Method::cupti ? take_traced_samples : take_samples;
    return take(*the_device(), {loop_of(loop), action_of(before_call), action_of(after_sample)},
                request);
  });
}

const char* ksweep_prepare_call(Callback before_call, bool cold) {
  return reply_from([=] {
    prepare_call(*the_device(), {.before_call = action_of(before_call)}, cold);
    return protocol::Done{};
  });
}

const char* ksweep_synchronize() {
  return reply_from([] {
    the_device()->synchronize();
    return protocol::Done{};
  });
}

const char* ksweep_trace_gpu(Callback work) {
  return reply_from([=] { return profiling::trace_gpu(action_of(work)); });
}

profiling::Range* ksweep_start_range(const char* name) { return new profiling::Range{name}; }
void ksweep_end_range(profiling::Range* range) { delete range; }
}

}  // namespace ksweep
