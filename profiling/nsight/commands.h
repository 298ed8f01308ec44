#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

/// The words that go before a program to run it under one of NVIDIA's tools. Nsight records only
/// what lies between cudaProfilerStart and cudaProfilerStop, and changes no clock.
namespace ksweep::profiling {

using Words = std::vector<std::string>;

/// Every section, into the report file. If `cold`, ncu flushes the caches before each kernel.
Words ncu_report(const std::string& report, bool cold);
/// These metrics and each kernel's time, as CSV for `parse_counters` in the file `log`.
Words ncu_counters(const std::string& log, const std::set<std::string>& metrics);
Words nsys_report(const std::string& report);

/// memcheck, racecheck, initcheck or synccheck, of the whole process. Errors give the status 1.
Words sanitizer_report(const std::string& tool, const std::string& report);
/// These give each tensor an allocation of its own exact size. PyTorch's allocator otherwise cuts
/// tensors out of large blocks that it reuses, inside which the sanitizer sees nothing wrong.
std::map<std::string, std::string> variables_for_sanitizer();

}  // namespace ksweep::profiling
