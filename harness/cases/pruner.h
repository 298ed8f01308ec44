#pragma once

#include <map>
#include <optional>
#include <vector>

#include "harness/cases/grid.h"
#include "harness/core/record.h"

namespace ksweep {

/// Infers that a case would run out of memory or time, because a smaller one did.
///
/// A series is the cases that differ only along monotone axes. Nothing is inferred across series.
class Pruner {
 public:
  Pruner(const Grid& grid, Nanos timeout);

  /// Give it every record, in the order of the sweep.
  void observe(const Record& record);

  /// The first case of this one's series that succeeded. Running it in a new worker pays the
  /// series' one-off costs, such as loading a library, before they can count against a timeout.
  [[nodiscard]] std::optional<Case> warm_up_for(const Case& point) const;

  /// Whether this failure is down to the case's size, where start-up costs cannot explain it.
  /// `warmed_up` says that the worker had already run a case of the series.
  [[nodiscard]] bool is_conclusive(const Record& record, bool warmed_up) const;

  [[nodiscard]] std::optional<Record> infer(const Case& point) const;

 private:
  struct Series {
    std::optional<Case> first_success;
    /// The most that a first call took beyond a later one, the first success aside: what every
    /// new shape costs, as under a compiler.
    double start_up_ns = 0;
    std::vector<Record> failures;
  };

  [[nodiscard]] const Series* series_of(const Case& point) const;

  std::vector<std::string> monotone_;
  Nanos timeout_;
  std::map<Case, Series> series_;
};

}  // namespace ksweep
