#include "harness/worker/failure.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <array>
#include <new>

#include "harness/core/out_of_memory.h"

namespace ksweep {
namespace {

constexpr std::size_t longest_evidence = 4096;

protocol::Failure describe(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const c10::OutOfMemoryError& error) {
    return {.outcome = Outcome::oom, .evidence = error.what_without_backtrace()};
  } catch (const c10::Error& error) {
    return {.evidence = error.what_without_backtrace()};
  } catch (const std::bad_alloc& error) {
    return {.outcome = Outcome::oom, .evidence = error.what()};
  } catch (const std::exception& error) {
    return {.evidence = error.what()};
  } catch (...) {
    return {.evidence = "an exception that is not a std::exception"};
  }
}

/// After one of these a handle or the context may be broken in ways that no query shows.
bool names_cuda_error(const std::string& message) {
  constexpr std::array marks{"CUDA error", "CUDA driver error", "_STATUS_", "CUFFT_"};
  return std::ranges::any_of(
      marks, [&](const char* mark) { return message.find(mark) != std::string::npos; });
}

}  // namespace

protocol::Failure classify(const std::exception_ptr& thrown, Device* device) {
  protocol::Failure failure = describe(thrown);
  std::string& message = failure.evidence;
  // PyTorch starts some messages with the assertion that failed, which pushes the news off a table.
  if (const std::size_t news = message.find("DefaultCPUAllocator"); news != std::string::npos) {
    message.erase(0, news);
  }
  if (names_out_of_memory(message)) {
    failure.outcome = Outcome::oom;
  } else if (may_hide_out_of_memory(message) && device != nullptr && device->is_nearly_full()) {
    failure.outcome = Outcome::oom;
    message.insert(0, "with the device nearly full: ");
  }
  failure.fatal = names_cuda_error(message) || (device != nullptr && !device->is_healthy());
  message.resize(std::min(message.size(), longest_evidence));
  return failure;
}

}  // namespace ksweep
