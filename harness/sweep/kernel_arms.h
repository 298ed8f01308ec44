#pragma once

#include <mutex>

#include "harness/sweep/script_cursor.h"

namespace ksweep::autotune {

/// Completes the arms of `tune --over autotune`. Several pools may share it.
class KernelArms {
 public:
  /// The plan may grow meanwhile.
  explicit KernelArms(const Plan& plan) : plan_(&plan) {}

  /// If the work is a script's, brings the arm's worker to its timer, or else to `other`.
  void approach(Arm& arm, const std::optional<TimerCall>& other = {});

 private:
  const Plan* plan_;
  ScriptLog no_times_;
  std::mutex mutex_;
  std::map<const Worker*, ScriptCursor> cursors_;
};

/// What a worker has logged, as core/steering.h describes it.
class SightingLog {
 public:
  [[nodiscard]] std::string path() const { return file_.path(); }
  /// Those since the last call.
  std::vector<Sighting> take();

 private:
  ScratchFile file_;
};

}  // namespace ksweep::autotune
