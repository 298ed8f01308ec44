#include "harness/cases/pruner.h"

#include <algorithm>

namespace ksweep {

Pruner::Pruner(const Grid& grid, Nanos timeout)
    : monotone_(grid.monotone_axes()), timeout_(timeout) {}

const Pruner::Series* Pruner::series_of(const Case& point) const {
  const auto found = series_.find(without(point, monotone_));
  return found == series_.end() ? nullptr : &found->second;
}

void Pruner::observe(const Record& record) {
  Series& series = series_[without(record.point, monotone_)];
  if (record.outcome == Outcome::ok && !series.first_success) {
    series.first_success = record.point;
  } else if (record.outcome == Outcome::ok && record.timing) {
    series.start_up_ns =
        std::max(series.start_up_ns, record.timing->first_call_ns - record.timing->median_ns);
  }
  // A timeout under an earlier, shorter limit says nothing about this one.
  const bool outdated = record.outcome == Outcome::timeout && record.timeout < timeout_;
  if (record.conclusive && !outdated) series.failures.push_back(record);
}

std::optional<Case> Pruner::warm_up_for(const Case& point) const {
  const Series* const series = series_of(point);
  return series == nullptr ? std::nullopt : series->first_success;
}

bool Pruner::is_conclusive(const Record& record, bool warmed_up) const {
  const Series* const series = series_of(record.point);
  if (series == nullptr || !series->first_success) return false;
  if (record.outcome == Outcome::oom) return true;
  return record.outcome == Outcome::timeout && warmed_up &&
         series->start_up_ns < static_cast<double>(timeout_.count()) / 2;
}

std::optional<Record> Pruner::infer(const Case& point) const {
  const Series* const series = series_of(point);
  if (series == nullptr) return std::nullopt;
  const Record* cause = nullptr;
  for (const Record& failure : series->failures) {
    // Within a series only the sizes differ, and none may be smaller.
    if (!std::ranges::equal(point, failure.point, std::greater_equal{})) continue;
    // No timeout cures a lack of memory, so that is the better thing to know.
    if (cause == nullptr || (cause->outcome != Outcome::oom && failure.outcome == Outcome::oom)) {
      cause = &failure;
    }
  }
  if (cause == nullptr) return std::nullopt;
  return Record{.point = point,
                .outcome = cause->outcome,
                .inferred_from = cause->point,
                .timeout = cause->timeout};
}

}  // namespace ksweep
