#include "profiling/cupti/tracer.h"

// The whole of cupti.h would need the runtime's headers to be as new as CUPTI's.
#include <cupti_activity.h>

#include <array>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "profiling/cupti/records.h"

namespace ksweep::profiling {
namespace {

// KERNEL, unlike CONCURRENT_KERNEL, would serialise the streams.
constexpr std::array kinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                           CUPTI_ACTIVITY_KIND_MEMCPY2,           CUPTI_ACTIVITY_KIND_MEMSET,
                           CUPTI_ACTIVITY_KIND_RUNTIME,           CUPTI_ACTIVITY_KIND_DRIVER};

/// CUPTI's callbacks carry no pointer of ours, and may come on a thread of its own.
struct Inbox {
  std::mutex mutex;
  RecordReader reader;

  static Inbox& instance() {
    static auto* const inbox = new Inbox;  // CUPTI may flush while the process exits.
    return *inbox;
  }

  RecordReader take() {
    const std::scoped_lock lock{mutex};
    return std::exchange(reader, {});
  }
};

void CUPTIAPI lend_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) {
  constexpr std::size_t bytes = std::size_t{4} << 20U;
  *buffer = static_cast<std::uint8_t*>(std::calloc(bytes, 1));
  *size = *buffer == nullptr ? 0 : bytes;
  *most_records = 0;
}

void CUPTIAPI take_buffer(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer,
                          std::size_t /*size*/, std::size_t filled) {
  Inbox& inbox = Inbox::instance();
  const std::scoped_lock lock{inbox.mutex};
  inbox.reader.read({buffer, filled});
  std::free(buffer);
}

void CUPTIAPI ignore(void* /*data*/, CUpti_CallbackDomain /*domain*/, CUpti_CallbackId /*id*/,
                     const void* /*call*/) {}

std::string explain(CUptiResult result) {
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    return "another tool is using CUPTI; run without Nsight, cuda-gdb or torch.profiler";
  }
  if (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES) {
    return "the driver refuses access; an administrator can set "
           "NVreg_RestrictProfilingToAdminUsers=0";
  }
  const char* name = "an unknown error";
  cuptiGetResultString(result, &name);
  return std::string{"CUPTI reports "} + name +
         "; it needs an NVIDIA driver and a GPU that it supports";
}

class Subscription {
 public:
  // Subscribing comes first, since only that reveals a rival.
  Subscription()
      : result_(cuptiSubscribe(&handle_, ignore, nullptr)), subscribed_(result_ == CUPTI_SUCCESS) {
    if (subscribed_) result_ = cuptiActivityRegisterCallbacks(lend_buffer, take_buffer);
    for (const CUpti_ActivityKind kind : kinds) {
      if (result_ == CUPTI_SUCCESS) result_ = cuptiActivityEnable(kind);
    }
  }
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  ~Subscription() {
    if (!subscribed_) return;
    for (const CUpti_ActivityKind kind : kinds) cuptiActivityDisable(kind);
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    cuptiUnsubscribe(handle_);
  }

  [[nodiscard]] CUptiResult result() const { return result_; }

 private:
  CUpti_SubscriberHandle handle_ = nullptr;
  CUptiResult result_;
  bool subscribed_;
};

}  // namespace

Trace trace_gpu(const std::function<void()>& work) {
  const Subscription subscription;
  CUptiResult result = subscription.result();
  std::size_t dropped = 0;
  if (result == CUPTI_SUCCESS) {
    Inbox::instance().take();  // What is left of an earlier trace.
    work();
    result = cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  }
  if (result == CUPTI_SUCCESS) result = cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped);
  if (result != CUPTI_SUCCESS)
    return {.status = Trace::Status::unavailable, .reason = explain(result)};
  return Inbox::instance().take().finish(dropped);
}

}  // namespace ksweep::profiling
