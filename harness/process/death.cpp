#include "harness/process/death.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "harness/core/text.h"
#include "harness/process/diagnosis.h"

namespace ksweep {
namespace {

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

std::string with_output(std::string summary, const std::string& output) {
  if (!trim(output).empty()) summary += fmt::format("\nIts last output:\n{}", trim(output));
  return summary;
}

protocol::Failure classify(const Death& death) {
  Outcome outcome = Outcome::crash;
  std::string summary = "the worker was killed together with its keeper";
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
