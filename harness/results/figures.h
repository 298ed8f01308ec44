#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "harness/results/results.h"

namespace ksweep {

/// A number that every case has: a tensor of results.pth and a column of CSV.
struct Figure {
  enum class Type : std::uint8_t { real, count, flag, label };

  std::string name;
  Type type;
  /// NaN for a real that the case lacks; zero for a count or a flag; -1 for a label.
  std::function<double(const Record&)> read;
  std::vector<std::string> labels;  ///< What a label's number stands for.

  /// Empty if the case has none.
  [[nodiscard]] std::string label(const Record& record) const;
};

/// Those of every run, then the metrics of this one.
std::vector<Figure> figures(const Results& results);
std::vector<std::string> metric_names(const Results& results);

/// Null unless the outcome is ok: the time of a wrong answer is never a result.
const Measurement* valid_timing(const Record& record);
double time_ms(const Record& record);
double flops_per_second(const Record& record);
double bytes_per_second(const Record& record);
/// The rate over the device's measured peak.
double flops_share(const Record& record);
double bytes_share(const Record& record);
/// A scenario's metric, or a figure of a profile.
double metric(const Record& record, const std::string& name);

}  // namespace ksweep
