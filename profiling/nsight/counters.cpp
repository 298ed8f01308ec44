#include "profiling/nsight/counters.h"

#include <csv.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>
#include <sstream>
#include <vector>

#include "profiling/nsight/metrics.h"

namespace ksweep::profiling {
namespace {

using Row = std::vector<std::string>;

constexpr double no_value = std::numeric_limits<double>::quiet_NaN();

Row split_cells(const std::string& line) {
  Row cells;
  const auto add = [](void* text, std::size_t size, void* row) {
    static_cast<Row*>(row)->emplace_back(std::string_view{static_cast<char*>(text), size});
  };
  csv_parser parser{};
  csv_init(&parser, 0);
  csv_parse(&parser, line.data(), line.size(), add, nullptr, &cells);
  csv_fini(&parser, add, nullptr, &cells);
  csv_free(&parser);
  return cells;
}

/// NaN for "n/a", or a column that is absent. Some releases group digits in every locale.
double number_in(const Row& titles, const Row& row, const std::string& title) {
  for (std::size_t i = 0; i < titles.size() && i < row.size(); ++i) {
    if (titles[i] != title) continue;
    std::string text = row[i];
    std::erase(text, ',');
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error == std::errc{} && end == text.data() + text.size()) return number;
  }
  return no_value;
}

/// NaN if any kernel lacks it. The first row has the titles, and the second the units.
double combine(const std::vector<Row>& rows, const std::string& metric) {
  const Combination combination = combination_of(metric);
  const bool is_weighted = combination == Combination::weighted_by_time;
  std::vector<double> values;
  double sum = 0;
  double time = 0;
  for (std::size_t i = 2; i < rows.size(); ++i) {
    values.push_back(number_in(rows[0], rows[i], metric));
    const double weight = is_weighted ? number_in(rows[0], rows[i], duration_metric) : 1;
    sum += weight * values.back();
    time += weight;
  }
  if (std::isnan(sum)) return no_value;
  if (combination == Combination::largest) return std::ranges::max(values);
  if (combination == Combination::smallest) return std::ranges::min(values);
  return is_weighted ? sum / time : sum;
}

Counts add_up(const std::vector<Row>& rows, const std::vector<Counter>& counters) {
  Counts counts;
  std::set<std::string> missing;
  for (const Counter& counter : counters) {
    if (const double value = combine(rows, counter.metric); std::isfinite(value)) {
      counts.figures[counter.figure] = value / counter.divisor;
    } else if (missing.insert(counter.metric).second) {
      counts.why_missing +=
          (missing.size() == 1 ? "ncu gave no value for " : ", ") + counter.metric;
    }
  }
  return counts;
}

/// ncu names a metric as it is, or within a pattern: "regex:^dram__bytes\.sum$".
std::vector<std::string> named_in(std::string error, const std::vector<Counter>& counters) {
  std::erase(error, '\\');
  std::ranges::replace_if(
      error,
      [](unsigned char letter) {
        return std::isalnum(letter) == 0 && letter != '_' && letter != '.';
      },
      ' ');
  std::vector<std::string> named;
  std::istringstream words{error};
  for (std::string word; words >> word;) {
    if (word.ends_with('.')) word.pop_back();
    for (const Counter& counter : counters) {
      if (word == counter.metric || word == base_of(counter.metric))
        named.push_back(counter.metric);
    }
  }
  return named;
}

}  // namespace

std::string figure_of(const std::string& metric) { return "ncu_" + metric; }

std::vector<Counter> counters_with(const std::vector<std::string>& metrics) {
  std::vector<Counter> counters{
      {"ncu_dram_bytes", "dram__bytes.sum"},
      {"ncu_occupancy", "sm__warps_active.avg.pct_of_peak_sustained_active", 100},
      {"ncu_sm_throughput", "sm__throughput.avg.pct_of_peak_sustained_elapsed", 100},
      {"ncu_memory_throughput", "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
       100}};
  for (const std::string& metric : metrics) counters.push_back({figure_of(metric), metric});
  return counters;
}

Counts parse_counters(const std::string& log, const std::vector<Counter>& counters) {
  if (log.find("ERR_NVGPUCTRPERM") != std::string::npos) {
    return {
        .why_missing =
            "the driver denies access to the counters; run as root, or have an administrator set "
            "NVreg_RestrictProfilingToAdminUsers=0",
        .denied = true,
        .failed = true};
  }
  std::vector<Row> rows;
  std::string errors;
  std::istringstream lines{log};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("==ERROR== ")) errors += line.substr(10) + "\n";
    if (line.starts_with("\"ID\",") || (!rows.empty() && line.starts_with('"')))
      rows.push_back(split_cells(line));
  }
  if (!errors.empty()) {
    return {.why_missing = "ncu: " + errors.substr(0, errors.find('\n')),
            .failed = true,
            .refused = named_in(errors, counters)};
  }
  if (rows.size() < 3) return {.why_missing = "ncu saw no kernel"};
  return add_up(rows, counters);
}

}  // namespace ksweep::profiling
