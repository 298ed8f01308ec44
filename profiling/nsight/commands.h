#pragma once

#include <set>
#include <string>
#include <vector>

/// The words that go before a program to run it under Nsight. Each tool records only what lies
/// between cudaProfilerStart and cudaProfilerStop, and changes no clock.
namespace ksweep::profiling {

using Words = std::vector<std::string>;

/// Every section, into the report file.
Words ncu_report(const std::string& report);
/// These metrics and each kernel's time, as CSV for `parse_counters` in the file `log`.
Words ncu_counters(const std::string& log, const std::set<std::string>& metrics);
Words nsys_report(const std::string& report);

}  // namespace ksweep::profiling
