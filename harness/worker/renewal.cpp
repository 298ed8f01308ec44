#include "harness/worker/renewal.h"

#include <c10/core/GradMode.h>

#include "harness/worker/tensors.h"
#include "harness/worker/values.h"

namespace ksweep {

Renewal::Renewal(Workload workload, const protocol::Prepare& request, Drawer draw)
    : given_(std::move(workload)),
      timed_(given_),
      request_(&request),
      draw_(std::move(draw)),
      chance_(request.salt) {
  if (request.renewal == protocol::Renewal::as_declared || (!given_.fresh && given_.inputs.empty()))
    return;
  timed_.fresh = [this] { return next_inputs(); };
  timed_.reset = [this] {
    keep_latest();
    if (given_.reset) given_.reset();
  };
  if (request.kept_calls == 0) return;
  timed_.run = [this](const Tensors& arguments) {
    Tensors outputs = given_.run(arguments);
    if (latest_) latest_->outputs = outputs.empty() && given_.in_place ? arguments : outputs;
    return outputs;
  };
}

void Renewal::record(Backward backward) {
  if (latest_) latest_->backward = std::move(backward);
}

/// Each call has the same chance to be among those kept.
void Renewal::keep_latest() {
  std::optional<TimedCall> call = std::exchange(latest_, {});
  if (!call || !call->outputs) return;
  const auto most = static_cast<std::size_t>(request_->kept_calls);
  const std::size_t place = kept_.size() < most ? kept_.size() : chance_() % calls_;
  if (place >= most) return;
  const c10::AutoGradMode keeps_flags{true};
  call->outputs = snapshot(*call->outputs);
  if (call->backward) call->backward->found = snapshot(call->backward->found);
  kept_.resize(std::max(kept_.size(), place + 1));
  kept_[place] = *std::move(call);
}

Tensors Renewal::next_inputs() {
  ++calls_;
  const bool renews = request_->renewal == protocol::Renewal::new_values;
  Tensors values = given_.fresh ? given_.fresh({}) : given_.inputs;
  try {
    if (Tensors drawn = renews && !given_.fresh ? draw_(request_->salt + calls_) : values;
        are_alike(drawn, values))
      values = std::move(drawn);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the check says why.
  }
  Tensors inputs = copy_of(values);
  if (renews) {
    std::size_t bytes = 1;
    for (const at::Tensor& input : inputs) bytes += is_plain(input) ? input.nbytes() : 0;
    // They are held until 64 MiB of later ones exist, so that their addresses stay taken. That is
    // filled at once, or the heap would grow, and its new pages fault, inside the clock.
    while (held_.size() < std::min<std::size_t>(1024, 1 + (67'108'864 / bytes)))
      held_.push_back(copy_of(values));
    held_.push_back(inputs);
    held_.pop_front();
  }
  if (request_->kept_calls > 0) latest_ = {values, inputs};
  return inputs;
}

std::vector<TimedCall> Renewal::finish() {
  keep_latest();
  held_.clear();
  return std::move(kept_);
}

}  // namespace ksweep
