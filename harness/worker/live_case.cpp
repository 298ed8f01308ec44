#include "harness/worker/live_case.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include "harness/worker/check.h"
#include "harness/worker/passes.h"

namespace ksweep {

LiveCase::LiveCase(const Scenario& scenario, const protocol::Prepare& request, at::Device device)
    : scenario_(&scenario), params_(request.point, device), seed_(request.seed) {
  const std::int64_t threads = params_.size("threads");
  if (threads > 4096) throw std::invalid_argument("threads must be at most 4096");
  if (threads != at::get_num_threads()) at::set_num_threads(static_cast<int>(threads));
  workload_ = prepare();
  if (!workload_.run) throw std::invalid_argument("the scenario's Workload needs a .run");
  SeededInputs random{seed_, "gradients", at::device(device).dtype(at::kFloat)};
  loop_ = make_loop(workload_, params_.pass(), random);
}

Workload LiveCase::prepare() const {
  at::manual_seed(seed_);  // For a scenario that calls at::randn itself.
  SeededInputs inputs{seed_, "inputs", at::device(params_.device()).dtype(params_.dtype())};
  return scenario_->prepare(params_, inputs);
}

protocol::Verdict LiveCase::check() {
  loop_ = nullptr;
  if (!workload_.check && !workload_.reference && !workload_.error) return {};
  return check_workload(
      workload_, prepare(),
      {.differentiates = params_.pass() != "fwd", .seed = seed_, .device = params_.device()});
}

}  // namespace ksweep
