#include "profiling/nsight/commands.h"

#include "profiling/nsight/counters.h"

namespace ksweep::profiling {
namespace {

Words ncu(const Words& rest) {
  Words words{"ncu", "--target-processes", "all", "--profile-from-start",
              "off", "--clock-control",    "none"};
  words.insert(words.end(), rest.begin(), rest.end());
  return words;
}

/// All of these tools expand % in the name of a file.
std::string literal(const std::string& path) {
  std::string escaped;
  for (const char letter : path) escaped.append(letter == '%' ? 2 : 1, letter);
  return escaped;
}

}  // namespace

// The full set takes about 40 passes, so kernels are replayed within one process.
Words ncu_report(const std::string& report, bool cold) {
  return ncu({"--replay-mode", "kernel", "--cache-control", cold ? "all" : "none", "--nvtx",
              "--set", "full", "--force-overwrite", "--export", literal(report)});
}

// Each pass runs the program anew, which warms or flushes the caches as the timing did. Replaying
// a kernel alone would show later passes what ncu's own saving and restoring had left in them.
Words ncu_counters(const std::string& log, const std::set<std::string>& metrics) {
  std::string list = duration_metric;
  for (const std::string& metric : metrics) list += metric == duration_metric ? "" : "," + metric;
  return ncu({"--replay-mode", "application", "--cache-control", "none", "--metrics", list, "--csv",
              "--page", "raw", "--print-units", "base", "--log-file", literal(log)});
}

Words nsys_report(const std::string& report) {
  return {"nsys",
          "profile",
          "--trace=cuda,nvtx",
          "--capture-range=cudaProfilerApi",
          "--capture-range-end=stop",
          "--force-overwrite=true",
          "--output=" + literal(report)};
}

Words sanitizer_report(const std::string& tool, const std::string& report) {
  // Importing PyTorch can outlast the wait for a first CUDA call, and its host frames fill pages.
  Words words{"compute-sanitizer",
              "--tool",
              tool,
              "--target-processes",
              "all",
              "--launch-timeout",
              "0",
              "--show-backtrace",
              "device",
              "--error-exitcode",
              "1",
              "--log-file",
              literal(report)};
  // Without padding, an overrun could land in the next allocation. Libraries probe the driver with
  // calls that they expect to fail, and PyTorch raises for those that matter.
  if (tool == "memcheck")
    words.insert(words.end(), {"--padding", "512", "--report-api-errors", "no"});
  return words;
}

// Only the native back end can be told not to cache. PyTorch has had two names for that setting.
std::map<std::string, std::string> variables_for_sanitizer() {
  return {{"PYTORCH_NO_CUDA_MEMORY_CACHING", "1"},
          {"PYTORCH_ALLOC_CONF", "backend:native"},
          {"PYTORCH_CUDA_ALLOC_CONF", "backend:native"}};
}

}  // namespace ksweep::profiling
