#pragma once

#include <ksweep/scenario.h>

#include "harness/protocol/messages.h"

namespace ksweep {

/// One untimed call of a workload, or of its reference.
struct KeptAnswer {
  Tensors originals;  ///< The inputs as they were before it.
  Tensors inputs;
  Tensors outputs;
  Tensors output_gradients;
  Tensors gradients;
  std::map<std::size_t, at::Tensor> slack;  ///< By place among the outputs and the gradients.
};

/// Serves the requests of a check, on the answers that it keeps by name.
class Answers {
 public:
  using Preparer = std::function<Workload(const protocol::Prepare&)>;

  Answers(Workload timed, Preparer prepare, at::Device device, bool differentiates)
      : timed_(std::move(timed)),
        source_(timed_),
        prepare_(std::move(prepare)),
        device_(device),
        differentiates_(differentiates) {}

  protocol::Answer operator()(const protocol::Run& request);
  protocol::Answer operator()(const protocol::RunReference& request);
  protocol::Gradients operator()(const protocol::Differentiate& request);
  protocol::Deviations operator()(const protocol::Compare& request);
  protocol::Done operator()(const protocol::AddSlack& request);
  protocol::Scores operator()(const protocol::Score& request);

 private:
  protocol::Answer call(const Function& function, KeptAnswer& answer) const;

  Workload timed_;
  Workload source_;
  Preparer prepare_;
  at::Device device_;
  bool differentiates_;
  protocol::Underflow underflow_;
  std::map<std::string, KeptAnswer> kept_;
};

}  // namespace ksweep
