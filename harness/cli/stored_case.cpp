#include "harness/cli/stored_case.h"

#include "harness/cli/console.h"

namespace ksweep::cli {

StoredCase::StoredCase(const std::string& directory, const std::string& selection,
                       bool reads_records)
    : results_{.header = load_header(directory)} {
  if (header().plan.has_open_grid()) {
    JournalContents stored = read_journals(directory, Samples::keep);
    results_ = std::move(stored.results.value());
    log_ = std::move(stored.script);
  } else if (reads_records || header().plan.definition.script) {
    results_ = load_run(directory);
  }
  point_ = select_case(results_.grid(), selection);
}

bool StoredCase::is_cold() const {
  if (!header().plan.definition.script) {
    const Case point = results_.grid().expand(point_);
    return ksweep::is_cold(point) || is_rotated(point);
  }
  const std::optional<Measurement> timing = record().timing;
  return timing && timing->method.ends_with("_cold");
}

Arm StoredCase::arm_on(Worker& worker, const Settings& settings) {
  if (!header().plan.has_open_grid()) {
    Arm arm{&worker, JobMaker{header().plan}.make(point_)};
    kernel_arms_.emplace(header().plan).approach(arm);
    return arm;
  }
  Arm arm = cursor_.emplace(worker, log_, environment_of(point_), settings)
                .arm_for(record().timer_call, results_.grid().expand(point_));
  arm.job.point = point_;
  return arm;
}

}  // namespace ksweep::cli
