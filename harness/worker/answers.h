#pragma once

#include <ksweep/scenario.h>

#include "harness/protocol/messages.h"
#include "harness/worker/calls.h"
#include "harness/worker/renewal.h"

namespace ksweep {

/// Serves the requests of a check, on the values and answers that it keeps by name.
class Answers {
 public:
  /// What it needs of a case.
  struct Subject {
    Workload timed;
    std::function<Workload()> prepare;  ///< The same case anew.
    Drawer draw;
    std::vector<TimedCall> timed_calls;
    at::Device device;
    std::string pass;
    std::int64_t seed = 0;
  };

  explicit Answers(Subject subject) : case_(std::move(subject)), source_(case_.timed) {}

  protocol::Values operator()(const protocol::Draw& request);
  protocol::Answer operator()(const protocol::Run& request);
  protocol::Answer operator()(const protocol::RunReference& request);
  protocol::Names operator()(const protocol::ListOperators& request);
  protocol::OwnCheck operator()(const protocol::RunCheck& request);
  protocol::CallTimes operator()(const protocol::TimeValues& request);
  protocol::Names operator()(const protocol::Repeat& request);
  protocol::Answer operator()(const protocol::TakeTimed& request);
  protocol::Done operator()(const protocol::Poison& request);
  protocol::Done operator()(const protocol::Restore& request);
  protocol::Deviations operator()(const protocol::Compare& request);
  protocol::Signs operator()(const protocol::AlignSigns& request);
  protocol::Done operator()(const protocol::AddSlack& request);
  protocol::Scores operator()(const protocol::Score& request);

 private:
  Tensors draw_originals();
  [[nodiscard]] Tensors unshared(Tensors drawn) const;
  Tensors stage(const std::string& values, const protocol::Places& always = {});
  KeptAnswer answer_to(const std::string& values);
  double time_call(const std::string& values, const protocol::Places& always);

  Subject case_;
  Workload source_;      ///< Whose reference and check are used.
  Tensors inputs_;       ///< The timed tensors.
  Tensors first_parts_;  ///< Of the first answer.
  std::string original_;
  std::map<std::string, Tensors> values_;
  std::map<std::string, KeptAnswer> kept_;
  std::vector<std::pair<at::Tensor, at::Tensor>> poisoned_;  ///< Outputs, and what they held.
};

}  // namespace ksweep
