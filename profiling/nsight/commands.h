#pragma once

#include <string>
#include <vector>

/// The words that go before a program to run it under Nsight. Each tool records only what lies
/// between cudaProfilerStart and cudaProfilerStop, and changes no clock.
namespace ksweep::profiling {

using Words = std::vector<std::string>;

/// Every section, into the report file. With `cold`, caches are flushed before each kernel.
Words ncu_report(const std::string& report, bool cold);
/// The metrics that `parse_counters` reads, as CSV in the file `log`.
Words ncu_counters(const std::string& log, bool cold);
Words nsys_report(const std::string& report);

}  // namespace ksweep::profiling
