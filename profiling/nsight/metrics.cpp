#include "profiling/nsight/metrics.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <sstream>

namespace ksweep::profiling {
namespace {

using enum Combination;

/// Metrics that take no suffix, by how their names start. The first that fits counts.
struct Family {
  std::string_view start;
  Combination combination;
  std::string_view collection;
};

constexpr std::array<Family, 13> families{{
    {"launch__occupancy_limit_", smallest, "launch"},
    {"launch__", largest, "launch"},
    {"device__attribute_", largest, ""},
    {"sm__maximum_warps_", weighted_by_time, "occupancy"},
    {"smsp__maximum_warps_", weighted_by_time, "occupancy"},
    {"inst_executed", sum, "source"},
    {"branch_inst_executed", sum, "source"},
    {"thread_inst_executed", sum, "source"},
    {"sass__", sum, "source"},
    {"memory_l1_", sum, "source"},
    {"memory_l2_", sum, "source"},
    {"smsp__branch_targets_threads_", sum, "source"},
    {"profiler__replayer_passes", largest, ""},
}};

const Family* family_of(std::string_view metric) {
  for (const Family& family : families) {
    if (metric.starts_with(family.start)) return &family;
  }
  return nullptr;
}

/// With its dot. Some names have dots before the unit too: "CTC.TriageCompute.ctc__rx_bytes.sum".
std::string_view suffix_of(std::string_view metric) {
  const std::size_t unit = metric.find("__");
  const std::size_t dot = metric.find('.', unit == std::string_view::npos ? 0 : unit);
  return metric.substr(std::min(dot, metric.size()));
}

bool is_spelled_well(std::string_view metric) {
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.';
  };
  return !metric.empty() && std::ranges::all_of(metric, is_allowed) &&
         std::isalpha(static_cast<unsigned char>(metric[0])) != 0 && !metric.ends_with('.') &&
         metric.find("..") == std::string_view::npos;
}

}  // namespace

Combination combination_of(std::string_view metric) {
  if (const Family* const family = family_of(metric)) return family->combination;
  const std::string_view suffix = suffix_of(metric);
  // The last two are counts as well: of what the peak rate would have done in the kernel's cycles.
  if (suffix == ".sum" || suffix == ".sum.peak_sustained_active" ||
      suffix == ".sum.peak_sustained_elapsed") {
    return sum;
  }
  if (suffix == ".max") return largest;
  return suffix == ".min" ? smallest : weighted_by_time;
}

std::string flaw_of(std::string_view metric) {
  if (!is_spelled_well(metric)) {
    return "must be one metric's name, of letters, digits, _ and single dots; give each metric by "
           "itself, such as dram__bytes_read.sum";
  }
  const std::string_view suffix = suffix_of(metric);
  if (family_of(metric) != nullptr)
    return suffix.empty() ? "" : "takes no suffix; write " + base_of(metric);
  if (metric.find("__") == std::string_view::npos) {
    return "must have the form UNIT__NAME.SUFFIX, such as dram__bytes_read.sum; `ncu "
           "--query-metrics` lists the names";
  }
  constexpr std::array firsts{".sum", ".avg", ".min", ".max", ".pct", ".ratio", ".max_rate"};
  if (std::ranges::count(firsts, suffix.substr(0, suffix.find('.', 1))) > 0) return "";
  return "needs a suffix that starts with .sum, .avg, .min, .max, .pct, .ratio or .max_rate; `ncu "
         "--query-metrics-mode suffix --metrics " +
         base_of(metric) + "` lists those that it has";
}

std::string base_of(std::string_view metric) {
  return std::string{metric.substr(0, metric.size() - suffix_of(metric).size())};
}

std::string_view collection_of(std::string_view metric) {
  const Family* const family = family_of(metric);
  return family == nullptr ? hardware_collection : family->collection;
}

std::set<std::string> parse_listing(const std::string& table) {
  std::set<std::string> names;
  std::istringstream lines{table};
  bool is_refusal = false;  // A warning is followed by the names that ncu does not know.
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("==")) is_refusal = line.find("invalid") != std::string::npos;
    if (line.starts_with("--")) is_refusal = false;
    const std::string name = line.substr(0, line.find_first_of(" \t\r"));
    if (!is_refusal && is_spelled_well(name) && name.find('_') != std::string::npos)
      names.insert(name);
  }
  return names;
}

}  // namespace ksweep::profiling
