#pragma once

#include <cstddef>
#include <deque>
#include <string>

#include "harness/core/json.h"

namespace ksweep {

/// One time through the cases. A run without replicates is a single pass.
struct Pass {
  Turn turn;                   ///< Only its records count as progress.
  std::string title;           ///< Empty if the run has only one pass.
  std::optional<Nanos> limit;  ///< After which it ends, whatever is left.
  bool is_open = false;        ///< Its number of cases is not known, as for a script.
  std::size_t cases = 0;
  std::size_t finished = 0;  ///< With these outcomes.
  OutcomeCounts counts;
};

/// Turns finished cases into text for stderr. It reads no clock: times count from the start.
class Progress {
 public:
  /// `columns` is the terminal's width, or zero for plain lines.
  Progress(Pass pass, std::size_t columns) : pass_(std::move(pass)), columns_(columns) {}

  /// What to write now; often nothing.
  std::string advance(const Record& record, Nanos now);
  /// The same as data, for a record that `advance` has been given.
  [[nodiscard]] Json event(const Record& record) const;
  /// What to write before anything else is printed.
  [[nodiscard]] std::string clear() const;

 private:
  [[nodiscard]] double seconds_left() const;
  [[nodiscard]] std::string status() const;

  Pass pass_;
  std::size_t columns_;
  /// When the latest cases ended. Cases grow as a sweep goes on, so early ones foretell little.
  std::deque<Nanos> recent_{Nanos{}};
  Nanos shown_{};
};

}  // namespace ksweep
