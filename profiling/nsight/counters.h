#pragma once

#include <array>
#include <map>
#include <string>

namespace ksweep::profiling {

struct Counter {
  const char* figure;
  const char* metric;  ///< One that every chip since Turing has.
  bool is_share;       ///< A percentage of each kernel's peak, not a count.
};

inline constexpr const char* duration_metric = "gpu__time_duration.sum";
inline constexpr std::array<Counter, 4> counters{{
    {"ncu_dram_bytes", "dram__bytes.sum", false},
    {"ncu_occupancy", "sm__warps_active.avg.pct_of_peak_sustained_active", true},
    {"ncu_sm_throughput", "sm__throughput.avg.pct_of_peak_sustained_elapsed", true},
    {"ncu_memory_throughput", "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
     true},
}};

struct Counts {
  /// Counts are summed over the kernels. Shares run from 0 to 1, weighted by the kernels' times.
  std::map<std::string, double> figures;
  std::string obstacle;  ///< Why any is missing, with the remedy.
  bool denied = false;   ///< Another case would fare no better.
};

/// Reads what ncu logs with `--csv --page raw --print-units base` in the C locale.
Counts parse_counters(const std::string& log);

}  // namespace ksweep::profiling
