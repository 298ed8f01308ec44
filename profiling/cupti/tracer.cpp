#include "profiling/cupti/tracer.h"

#include <array>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "profiling/cupti/records.h"

namespace ksweep::profiling {
namespace {

using cupti::functions;
using cupti::Result;

// CUPTI's other kind of record for kernels would make the streams take turns.
constexpr std::array kinds{cupti::Kind::concurrent_kernel, cupti::Kind::copy,
                           cupti::Kind::peer_copy,         cupti::Kind::fill,
                           cupti::Kind::runtime_call,      cupti::Kind::driver_call};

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

void lend_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) {
  constexpr std::size_t bytes = std::size_t{4} << 20U;
  *buffer = static_cast<std::uint8_t*>(std::calloc(bytes, 1));
  *size = *buffer == nullptr ? 0 : bytes;
  *most_records = 0;
}

void take_buffer(void* /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer,
                 std::size_t /*size*/, std::size_t filled) {
  Inbox& inbox = Inbox::instance();
  const std::scoped_lock lock{inbox.mutex};
  inbox.reader.read({buffer, filled});
  std::free(buffer);
}

void ignore(void* /*data*/, cupti::Domain /*domain*/, std::uint32_t /*id*/, const void* /*call*/) {}

std::string explain(Result result) {
  if (result == Result::another_subscriber) {
    return "another tool is using CUPTI; run without Nsight, cuda-gdb or torch.profiler";
  }
  if (result == Result::insufficient_privileges) {
    return "the driver refuses access; an administrator can set "
           "NVreg_RestrictProfilingToAdminUsers=0";
  }
  const char* name = "an unknown error";
  functions().result_name(result, &name);
  return std::string{"CUPTI reports "} + name +
         "; it needs an NVIDIA driver and a GPU that it supports";
}

class Subscription {
 public:
  // Subscribing comes first, since only that reveals a rival.
  Subscription()
      : result_(functions().subscribe(&handle_, ignore, nullptr)),
        subscribed_(result_ == Result::success) {
    if (subscribed_) result_ = functions().register_buffers(lend_buffer, take_buffer);
    for (const cupti::Kind kind : kinds) {
      if (result_ == Result::success) result_ = functions().enable(kind);
    }
  }
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  ~Subscription() {
    if (!subscribed_) return;
    for (const cupti::Kind kind : kinds) functions().disable(kind);
    functions().flush(cupti::flush_forced);
    functions().unsubscribe(handle_);
  }

  [[nodiscard]] Result result() const { return result_; }

 private:
  void* handle_ = nullptr;
  Result result_;
  bool subscribed_;
};

/// Zero if there is no CUPTI.
std::uint32_t loaded_version() {
  std::uint32_t version = 0;
  return functions().version && functions().version(&version) == Result::success ? version : 0;
}

}  // namespace

std::string load_cupti(const std::string& library) {
  functions() = {.library = ::dlopen(library.c_str(), RTLD_NOW)};
  return loaded_version() == 0 ? "none" : std::to_string(loaded_version());
}

Trace trace_gpu(const std::function<void()>& work) {
  if (const std::uint32_t version = loaded_version(); version < cupti::least_version) {
    return {.status = Trace::Status::unavailable,
            .reason = version == 0
                          ? "this PyTorch has no libcupti; add the folder of the one for "
                            "its CUDA version to LD_LIBRARY_PATH"
                          : "ksweep cannot read the records of CUPTI version " +
                                std::to_string(version) + "; use a PyTorch for CUDA 11.8 or later"};
  }
  const Subscription subscription;
  Result result = subscription.result();
  std::size_t dropped = 0;
  if (result == Result::success) {
    Inbox::instance().take();  // What is left of an earlier trace.
    work();
    result = functions().flush(cupti::flush_forced);
  }
  if (result == Result::success) result = functions().count_dropped(nullptr, 0, &dropped);
  if (result != Result::success)
    return {.status = Trace::Status::unavailable, .reason = explain(result)};
  return Inbox::instance().take().finish(dropped);
}

}  // namespace ksweep::profiling
