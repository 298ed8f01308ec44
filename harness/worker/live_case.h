#pragma once

#include <ksweep/scenario.h>

#include "harness/device/device.h"
#include "harness/protocol/messages.h"
#include "harness/worker/case_inputs.h"

namespace ksweep {

/// A prepared case.
class LiveCase {
 public:
  LiveCase(const Scenario& scenario, const protocol::Prepare& request, at::Device device);
  LiveCase(const LiveCase&) = delete;
  LiveCase& operator=(const LiveCase&) = delete;
  ~LiveCase() = default;

  /// Gone after the check, which needs the memory.
  [[nodiscard]] const Loop& loop() const { return loop_; }
  protocol::Verdict check();

 private:
  [[nodiscard]] Workload prepare() const;

  const Scenario* scenario_;
  CaseParams params_;
  std::int64_t seed_;
  Workload workload_;
  Loop loop_;
};

}  // namespace ksweep
