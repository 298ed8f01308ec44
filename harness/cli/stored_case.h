#pragma once

#include "harness/journal/journal.h"
#include "harness/sweep/kernel_arms.h"

namespace ksweep::cli {

/// The case of a run that --case names, for running it again.
class StoredCase {
 public:
  /// Without `reads_records`, it reads only the header where that will do. Throws InputError.
  StoredCase(const std::string& directory, const std::string& selection, bool reads_records);

  [[nodiscard]] const Header& header() const { return results_.header; }
  [[nodiscard]] const Case& point() const { return point_; }
  /// It is pending unless the records were read.
  [[nodiscard]] Record record() const {
    return results_.at(results_.grid().index_of(point_).value());
  }
  [[nodiscard]] bool is_cold() const;
  /// For a script, this runs the script up to the case. The arm lasts as long as this object.
  Arm arm_on(Worker& worker, const Settings& settings);

 private:
  Results results_;
  ScriptLog log_;
  Case point_;
  std::optional<ScriptCursor> cursor_;
  std::optional<autotune::KernelArms> kernel_arms_;
};

}  // namespace ksweep::cli
