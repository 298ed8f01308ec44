#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "harness/core/record.h"

namespace ksweep {

/// A number that every case has: a tensor of results.pth and a column of CSV.
struct Figure {
  enum class Type : std::uint8_t { real, count, flag };

  std::string name;
  Type type;
  /// NaN for a real that the case lacks; zero for a count or a flag.
  double (*read)(const Record& record);
};

const std::vector<Figure>& figures();

/// Null unless the outcome is ok: the time of a wrong answer is never a result.
const Measurement* valid_timing(const Record& record);
double time_ms(const Record& record);

}  // namespace ksweep
