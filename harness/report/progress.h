#pragma once

#include <cstddef>
#include <deque>
#include <string>

#include "harness/core/record.h"

namespace ksweep {

/// Turns finished cases into text for stderr. It reads no clock: times count from the start.
class Progress {
 public:
  /// `columns` is the terminal's width, or zero for plain lines.
  Progress(std::size_t total, OutcomeCounts counts, std::size_t finished, std::size_t columns,
           std::string label = "", std::optional<Nanos> limit = {});

  /// What to write now; often nothing.
  std::string advance(const Record& record, Nanos now);
  /// What to write before anything else is printed.
  [[nodiscard]] std::string clear() const;

 private:
  [[nodiscard]] std::string status() const;

  std::size_t total_;
  OutcomeCounts counts_;
  std::size_t finished_;
  std::size_t columns_;
  std::string label_;
  std::optional<Nanos> limit_;
  /// When the latest cases ended. Cases grow as a sweep goes on, so early ones foretell little.
  std::deque<Nanos> recent_{Nanos{}};
  Nanos shown_{};
};

}  // namespace ksweep
