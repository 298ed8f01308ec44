#include "harness/process/diagnosis.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <initializer_list>

#include "harness/core/text.h"

namespace ksweep {
namespace {

bool contains_any(std::string_view message, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases,
                             [&](std::string_view phrase) { return has_text(message, phrase); });
}

bool is_short_of_memory(const protocol::Failure& failure) {
  const std::optional<MemoryLeft>& left = failure.gpu_memory;
  return failure.was_refused_memory ||
         (left && left->free_bytes < std::max<std::int64_t>(left->total_bytes / 50, 256 << 20));
}

/// Whether an error message is one of the ways in which libraries say that memory ran out.
bool names_out_of_memory(std::string_view message) {
  return contains_any(message, {
                                   "CUDA out of memory",
                                   "CUDA error: out of memory",
                                   "cudaErrorMemoryAllocation",
                                   "CUDA_ERROR_OUT_OF_MEMORY",
                                   "CUBLAS_STATUS_ALLOC_FAILED",
                                   "CUSOLVER_STATUS_ALLOC_FAILED",
                                   "CUSPARSE_STATUS_ALLOC_FAILED",
                                   "CUDNN_STATUS_ALLOC_FAILED",
                                   "_DEVICE_ALLOCATION_FAILED",
                                   "_HOST_ALLOCATION_FAILED",
                                   "CUFFT_ALLOC_FAILED",
                                   "DefaultCPUAllocator: can't allocate memory",
                                   "DefaultCPUAllocator: not enough memory",
                                   "Storage size calculation overflowed",
                                   "numel: integer multiplication overflow",
                                   "std::bad_alloc",
                                   "std::bad_array_new_length",

                                   "libgomp: Out of memory",
                                   "cannot allocate memory for thread-local data",
                               });
}

std::string describe(int status) {
  if (WIFEXITED(status))
    return fmt::format("the worker exited with status {}", WEXITSTATUS(status));
  return fmt::format("the worker died of signal {} ({})", WTERMSIG(status),
                     ::strsignal(WTERMSIG(status)));
}

/// Only a process's last words count: a library may report a failed allocation and carry on.
bool ends_out_of_memory(const std::string& output) {
  const std::vector<std::string> lines = split(trim(output), '\n');
  return lines.back().starts_with("MemoryError") || names_out_of_memory(lines.back());
}

}  // namespace

protocol::Failure diagnose(protocol::Failure failure) {
  std::string& message = failure.evidence;
  if (failure.outcome == Outcome::skipped) return failure;
  // PyTorch starts this message with the assertion that failed, which pushes the news off a table.
  if (const std::size_t news = message.find("DefaultCPUAllocator");
      !failure.from_user && news < message.find('\n')) {
    message.erase(0, news);
  }
  // The rest may be a traceback, which quotes the user's own source.
  const std::string_view summary = std::string_view{message}.substr(0, message.find("\nTraceback"));
  // After one of these a handle or the context may be broken in ways that no query shows.
  failure.fatal = failure.fatal ||
                  contains_any(summary, {"CUDA error", "CUDA driver error", "_STATUS_", "CUFFT_"});
  // oneDNN says this when it cannot map the code of a kernel that it has agreed to make.
  const bool lacks_code = summary.ends_with("could not create a primitive");
  if ((names_out_of_memory(summary) || lacks_code) &&
      (!failure.from_user || is_short_of_memory(failure))) {
    failure.outcome = Outcome::oom;
  } else if (is_short_of_memory(failure) &&
             contains_any(summary,
                          {"CUSOLVER_STATUS_INTERNAL_ERROR", "CUDNN_STATUS_INTERNAL_ERROR",
                           // PyTorch passes over each convolution that lacks its workspace.
                           "unable to find an engine", "Unable to find a valid cuDNN algorithm"})) {
    failure.outcome = Outcome::oom;
    message.insert(0, "with too little memory on the device: ");
  }
  return failure;
}

std::string with_output(std::string summary, const std::string& output) {
  if (!trim(output).empty()) summary += fmt::format("\nIts last output:\n{}", trim(output));
  return summary;
}

protocol::Failure classify(const Death& death) {
  Outcome outcome = Outcome::crash;
  std::string summary = "the worker was killed together with the process that watches it";
  if (death.wait_status) {
    const int status = *death.wait_status;
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    summary = describe(status);
    if (signal == SIGKILL && death.oom_killer_acted) {
      outcome = Outcome::oom;
      summary = "the kernel's OOM killer ended the worker";
    } else if ((signal == SIGABRT || signal == 0) && ends_out_of_memory(death.output)) {
      outcome = Outcome::oom;
      summary += " after an allocation failed";
    }
  }
  return {.outcome = outcome, .evidence = with_output(summary, death.output), .fatal = true};
}

}  // namespace ksweep
