#include "profiling/aten/tracer.h"

#include <ATen/record_function.h>

#include <chrono>
#include <mutex>
#include <utility>

namespace ksweep::profiling {
namespace {

std::int64_t now_ns() {
  return std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count();
}

struct Started final : at::ObserverContext {
  std::int64_t at_ns = now_ns();
};

/// Its callbacks are plain functions, so there can only be one.
class Observer {
 public:
  Observer()
      : handle_(at::addGlobalCallback(
            at::RecordFunctionCallback{begin, end}.scopes({at::RecordScope::FUNCTION}))) {
    take();
  }
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  ~Observer() { at::removeCallback(handle_); }

  static std::vector<Trace::Event> take() {
    const std::scoped_lock lock{log().mutex};
    return std::exchange(log().events, {});
  }

 private:
  struct Log {
    std::mutex mutex;
    std::vector<Trace::Event> events;
  };

  static Log& log() {
    static Log instance;
    return instance;
  }

  static std::unique_ptr<at::ObserverContext> begin(const at::RecordFunction& /*function*/) {
    return std::make_unique<Started>();
  }

  static void end(const at::RecordFunction& function, at::ObserverContext* context) {
    const std::int64_t ended = now_ns();
    if (!function.operator_name()) return;  // A node of autograd, around the operators that count.
    const std::int64_t start = static_cast<Started*>(context)->at_ns;
    const std::scoped_lock lock{log().mutex};
    log().events.push_back({.name = function.name(),
                            .kind = Trace::Kind::operation,
                            .start_ns = start,
                            .duration_ns = ended - start,
                            .lane = static_cast<std::int64_t>(function.threadId())});
  }

  at::CallbackHandle handle_;
};

}  // namespace

Trace trace_operators(const std::function<void()>& work) {
  const Observer observer;
  work();
  return {.events = Observer::take()};
}

}  // namespace ksweep::profiling
