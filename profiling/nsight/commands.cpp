#include "profiling/nsight/commands.h"

#include "profiling/nsight/counters.h"

namespace ksweep::profiling {
namespace {

Words ncu(bool cold, const Words& rest) {
  Words words{"ncu",
              "--target-processes",
              "all",
              "--profile-from-start",
              "off",
              "--clock-control",
              "none",
              "--cache-control",
              cold ? "all" : "none"};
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

Words ncu_report(const std::string& report, bool cold) {
  return ncu(cold, {"--nvtx", "--set", "full", "--force-overwrite", "--export", literal(report)});
}

Words ncu_counters(const std::string& log, bool cold) {
  std::string metrics = duration_metric;
  for (const Counter& counter : counters) metrics += std::string{","} + counter.metric;
  return ncu(cold, {"--metrics", metrics, "--csv", "--page", "raw", "--print-units", "base",
                    "--log-file", literal(log)});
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
