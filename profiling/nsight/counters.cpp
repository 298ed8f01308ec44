#include "profiling/nsight/counters.h"

#include <charconv>
#include <cmath>
#include <limits>
#include <sstream>
#include <vector>

namespace ksweep::profiling {
namespace {

using Row = std::vector<std::string>;

/// ncu quotes every cell.
Row split_cells(const std::string& line) {
  Row cells(1);
  bool quoted = false;
  for (const char letter : line) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (letter == ',' && !quoted) {
      cells.emplace_back();
    } else if (letter != '\r') {
      cells.back() += letter;
    }
  }
  return cells;
}

/// NaN for "n/a", or a column that is absent. Some releases group digits in every locale.
double number_in(const Row& titles, const Row& row, const char* title) {
  for (std::size_t i = 0; i < titles.size() && i < row.size(); ++i) {
    if (titles[i] != title) continue;
    std::string text = row[i];
    std::erase(text, ',');
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error == std::errc{} && end == text.data() + text.size()) return number;
  }
  return std::numeric_limits<double>::quiet_NaN();
}

Counts add_up(const std::vector<Row>& rows) {
  Counts counts;
  for (const Counter& counter : counters) {
    double sum = 0;
    double time = 0;
    // The first row has the titles, and the second the units.
    for (std::size_t i = 2; i < rows.size(); ++i) {
      const double weight = counter.is_share ? number_in(rows[0], rows[i], duration_metric) : 1;
      sum += weight * number_in(rows[0], rows[i], counter.metric);
      time += weight;
    }
    const double value = counter.is_share ? sum / time / 100 : sum;
    if (std::isfinite(value)) {
      counts.figures[counter.figure] = value;
    } else {
      counts.obstacle = std::string{"ncu gave no value for "} + counter.metric;
    }
  }
  return counts;
}

}  // namespace

Counts parse_counters(const std::string& log) {
  if (log.find("ERR_NVGPUCTRPERM") != std::string::npos) {
    return {
        .obstacle =
            "the driver denies access to the counters; run as root, or have an administrator set "
            "NVreg_RestrictProfilingToAdminUsers=0",
        .denied = true};
  }
  std::vector<Row> rows;
  std::istringstream lines{log};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("==ERROR== ")) return {.obstacle = "ncu: " + line.substr(10)};
    if (line.starts_with("\"ID\",") || (!rows.empty() && line.starts_with('"')))
      rows.push_back(split_cells(line));
  }
  if (rows.size() < 3) return {.obstacle = "ncu saw no kernel"};
  return add_up(rows);
}

}  // namespace ksweep::profiling
