// CUPTI's Activity API. The real library still walks the records that this writes.

#include "tests/simulated_gpu/cupti.h"

#include <cupti.h>

#include <array>
#include <chrono>
#include <cstring>
#include <utility>

#include "tests/simulated_gpu/settings.h"

namespace ksweep::simulated::cupti {
namespace {

struct Tracer {
  bool subscribed = false;
  bool tracing = false;
  std::int64_t kernels = 0;  ///< In this trace.
  std::size_t dropped = 0;
  std::uint32_t correlation = 0;

  CUpti_BuffersCallbackRequestFunc borrow = nullptr;
  CUpti_BuffersCallbackCompleteFunc give_back = nullptr;
  std::uint8_t* buffer = nullptr;
  std::size_t room = 0;
  std::size_t filled = 0;

  /// torch.profiler brings a clock of its own, which ticks at another rate.
  CUpti_TimestampCallbackFunc own_clock = nullptr;
  double ticks_a_nanosecond = 1;
  Nanoseconds began = 0;
  std::uint64_t began_in_ticks = 0;

  [[nodiscard]] std::uint64_t stamp(Nanoseconds time) const {
    return began_in_ticks +
           static_cast<std::uint64_t>(static_cast<double>(time - began) * ticks_a_nanosecond);
  }

  void flush() {
    if (buffer != nullptr) give_back(nullptr, 0, std::exchange(buffer, nullptr), room, filled);
    room = filled = 0;
  }

  template <typename Record>
  void write(const Record& record) {
    if (filled + sizeof record > room) {
      flush();
      std::size_t most_records = 0;
      borrow(&buffer, &room, &most_records);
    }
    std::memcpy(buffer + std::exchange(filled, filled + sizeof record), &record, sizeof record);
  }
};

Tracer& tracer() {
  static Tracer state;
  return state;
}

double rate_of(CUpti_TimestampCallbackFunc ticks) {
  const auto calendar = [] { return std::chrono::system_clock::now(); };
  const auto start = calendar();
  const std::uint64_t first = ticks();
  while (calendar() - start < std::chrono::milliseconds{20}) {
  }
  const std::uint64_t last = ticks();
  return static_cast<double>(last - first) /
         std::chrono::duration<double, std::nano>{calendar() - start}.count();
}

}  // namespace

void note_call(Call call) {
  constexpr std::array ids{CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
                           CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020,
                           CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000,
                           CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020};
  Tracer& t = tracer();
  if (!t.tracing) return;
  const std::uint64_t now = t.stamp(clock::now());
  t.write(CUpti_ActivityAPI{.kind = CUPTI_ACTIVITY_KIND_RUNTIME,
                            .cbid = ids.at(static_cast<std::size_t>(call)),
                            .start = now,
                            .end = now + 1,
                            .correlationId = ++t.correlation});
}

void note_work(const Work& work, std::uint32_t stream, Nanoseconds start) {
  Tracer& t = tracer();
  if (!t.tracing) return;
  const auto write = [&](auto record) {
    record.start = t.stamp(start);
    record.end = t.stamp(start + work.duration);
    record.streamId = stream;
    record.correlationId = t.correlation;
    t.write(record);
  };
  const auto whole = [](auto number) { return static_cast<std::int32_t>(number); };
  if (work.kind == Work::Kind::fill) {
    write(CUpti_ActivityMemset4{.kind = CUPTI_ACTIVITY_KIND_MEMSET, .bytes = work.bytes});
  } else if (work.kind != Work::Kind::kernel) {
    CUpti_ActivityMemcpy6 copy{.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .bytes = work.bytes};
    copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOD;
    if (work.kind == Work::Kind::to_device) copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
    if (work.kind == Work::Kind::to_host) copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
    write(copy);
  } else if (++t.kernels == 3 && settings().lossy_traces-- > 0) {
    ++t.dropped;
  } else {
    write(CUpti_ActivityKernel10{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                 .registersPerThread = registers_per_thread,
                                 .gridX = whole(work.grid.x),
                                 .gridY = whole(work.grid.y),
                                 .gridZ = whole(work.grid.z),
                                 .blockX = whole(work.block.x),
                                 .blockY = whole(work.block.y),
                                 .blockZ = whole(work.block.z),
                                 .dynamicSharedMemory = whole(work.bytes),
                                 .name = work.name});
  }
}

}  // namespace ksweep::simulated::cupti

using namespace ksweep::simulated;
using cupti::tracer;

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc /*callback*/,
                           void* /*data*/) {
  if (settings().cupti_rival != 0 || std::exchange(tracer().subscribed, true))
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&tracer());
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*handle*/) {
  tracer().subscribed = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc borrow,
                                           CUpti_BuffersCallbackCompleteFunc give_back) {
  tracer().borrow = borrow;
  tracer().give_back = give_back;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc ticks) {
  if (std::exchange(tracer().own_clock, ticks) == nullptr)
    tracer().ticks_a_nanosecond = cupti::rate_of(ticks);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (settings().cupti_rival != 0) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  const auto held = lock();
  auto& t = tracer();
  if (kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || std::exchange(t.tracing, true))
    return CUPTI_SUCCESS;
  t.kernels = 0;
  t.began = clock::now();
  t.began_in_ticks = t.own_clock == nullptr ? t.began : t.own_clock();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) tracer().tracing = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(std::uint32_t /*flags*/) {
  const auto held = lock();
  tracer().flush();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, std::uint32_t /*stream*/,
                                              std::size_t* dropped) {
  *dropped = std::exchange(tracer().dropped, 0);
  return CUPTI_SUCCESS;
}
