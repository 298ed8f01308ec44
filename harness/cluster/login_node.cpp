#include "harness/cluster/login_node.h"

#include <algorithm>
#include <array>

#include "harness/core/host.h"
#include "harness/core/text.h"

namespace ksweep {

std::string exception_in(const std::string& evidence) {
  std::size_t line = evidence.rfind("\n  File \"");
  while (line != std::string::npos && evidence.compare(line, 2, "\n ") == 0)
    line = evidence.find('\n', line + 1);
  return line == std::string::npos ? "" : first_line(evidence.substr(line + 1), 200);
}

bool may_want_a_gpu(const LoadError& error) {
  const std::string evidence = error.what();
  const std::string exception = exception_in(evidence);
  if (std::ranges::any_of(
          std::array{"SyntaxError", "IndentationError", "TabError", "ModuleNotFoundError"},
          [&](const char* name) { return exception.starts_with(name); })) {
    return false;
  }
  if (exception.empty() && !error.crashed()) {  // The linker's refusal of a plugin.
    return has_text(evidence, "libcuda.so") || has_text(evidence, "libnvidia-");
  }
  // A login node may have a GPU that it keeps from its users.
  return !Host{}.has_nvidia_gpu() ||
         std::ranges::any_of(std::array{"cuda", "nvidia", "gpu", "driver"},
                             [&](const char* word) { return has_text(lower(exception), word); });
}

}  // namespace ksweep
