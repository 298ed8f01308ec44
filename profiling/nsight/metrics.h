#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

/// What the name of one of Nsight Compute's metrics says about it.
namespace ksweep::profiling {

/// How the values of a call's kernels make one.
enum class Combination : std::uint8_t { sum, largest, smallest, weighted_by_time };

Combination combination_of(std::string_view metric);

/// The rule that the name breaks, with the remedy. Empty if it may be a metric.
std::string flaw_of(std::string_view metric);

/// "dram__bytes" for "dram__bytes.sum.per_second".
std::string base_of(std::string_view metric);

/// That of `--query-metrics-collection` for the hardware's counters, whose names take a suffix.
inline constexpr std::string_view hardware_collection = "profiling";
/// The collection that would list the metric. Empty if none lists all of its kind.
std::string_view collection_of(std::string_view metric);

/// The names in a table that `--query-metrics` printed.
std::set<std::string> parse_listing(const std::string& table);

}  // namespace ksweep::profiling
