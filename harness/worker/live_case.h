#pragma once

#include <ksweep/scenario.h>

#include "harness/protocol/messages.h"
#include "harness/worker/answers.h"
#include "harness/worker/case_inputs.h"
#include "harness/worker/renewal.h"

namespace ksweep {

/// A prepared case: of the scenario, or of the operator if the request has a call.
class LiveCase {
 public:
  /// An `impl` is timed in place of the workload's own function.
  LiveCase(const Scenario& scenario, const protocol::Prepare& request, at::Device device,
           const Function& impl = {});
  LiveCase(LiveCase&&) = delete;  // Its work points into it.

  [[nodiscard]] protocol::Prepared summary() const;
  /// Empty after the check, which needs the memory.
  [[nodiscard]] const TimedWork& work() const { return work_; }
  /// The first use ends the timing.
  Answers& answers();

 private:
  [[nodiscard]] Workload prepare(std::int64_t salt) const;
  [[nodiscard]] Tensors draw(std::int64_t salt) const;
  [[nodiscard]] bool is_own_reference() const;
  [[nodiscard]] Workload to_call(bool for_answers) const;

  const Scenario* scenario_;
  protocol::Prepare request_;
  CaseParams params_;
  caffe2::TypeMeta default_dtype_ = c10::get_default_dtype();
  Workload workload_;
  std::optional<Renewal> renewal_;
  TimedWork work_;
  std::optional<Answers> answers_;
};

}  // namespace ksweep
