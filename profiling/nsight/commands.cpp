#include "profiling/nsight/commands.h"

#include "profiling/nsight/counters.h"

namespace ksweep::profiling {
namespace {

/// Each pass runs the program anew, which warms or flushes the caches as the timing did. Replaying
/// a kernel alone would show later passes what ncu's own saving and restoring had left in them.
Words ncu(const Words& rest) {
  Words words{"ncu",         "--target-processes", "all",  "--profile-from-start",
              "off",         "--clock-control",    "none", "--replay-mode",
              "application", "--cache-control",    "none"};
  words.insert(words.end(), rest.begin(), rest.end());
  return words;
}

/// Both tools expand % in the name of a file.
std::string literal(const std::string& path) {
  std::string escaped;
  for (const char letter : path) escaped.append(letter == '%' ? 2 : 1, letter);
  return escaped;
}

}  // namespace

Words ncu_report(const std::string& report) {
  return ncu({"--nvtx", "--set", "full", "--force-overwrite", "--export", literal(report)});
}

Words ncu_counters(const std::string& log, const std::set<std::string>& metrics) {
  std::string list = duration_metric;
  for (const std::string& metric : metrics) list += metric == duration_metric ? "" : "," + metric;
  return ncu({"--metrics", list, "--csv", "--page", "raw", "--print-units", "base", "--log-file",
              literal(log)});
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

}  // namespace ksweep::profiling
