#include "harness/worker/live_case.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/GradMode.h>

#include "harness/core/ranges.h"
#include "harness/worker/deviation.h"
#include "harness/worker/operator_workload.h"
#include "harness/worker/tensors.h"
#include "harness/worker/values.h"

namespace ksweep {
namespace {

std::string dtype_of_largest(const Tensors& inputs) {
  const Tensors inexact = filter(inputs, is_inexact);
  if (inexact.empty()) return "";
  return description(std::ranges::max(inexact, {}, &at::Tensor::numel)).dtype;
}

}  // namespace

LiveCase::LiveCase(const Scenario& scenario, const protocol::Prepare& request, at::Device device,
                   const Function& impl)
    : scenario_(&scenario), request_(request), params_(request.point, device) {
  const std::int64_t threads = params_.size("threads");
  if (threads != at::get_num_threads()) at::set_num_threads(static_cast<int>(threads));
  workload_ = prepare(0);
  if (impl) workload_.run = impl;
  if (!workload_.run) throw std::invalid_argument("the scenario's Workload needs a .run");
  // Without a `pass` axis the code runs as it was written, and may do its own backward.
  if (find_value(request.point, "pass") != nullptr)
    c10::GradMode::set_enabled(params_.pass() != "fwd");
  Renewal& renewal = renewal_.emplace(to_call(request.kept_calls > 0), request_,
                                      std::bind_front(&LiveCase::draw, this));
  std::function<void(Backward)> observe;
  if (request.kept_calls > 0) observe = std::bind_front(&Renewal::record, &renewal);
  work_ = make_timed_work(renewal.timed_workload(), params_.pass(), request.gradient_seed, observe);
}

Workload LiveCase::prepare(std::int64_t salt) const {
  const protocol::Prepare request = salted(request_, salt);
  const c10::AutoGradMode as_at_first{true};
  c10::set_default_dtype(default_dtype_);
  at::manual_seed(request.seed);  // For a scenario that calls at::randn itself.
  if (request.call) return operator_workload(*request.call, params_);
  SeededInputs inputs{request.seed, "inputs", at::device(params_.device()).dtype(params_.dtype()),
                      request.tensors};
  return scenario_->prepare(params_, inputs);
}

Tensors LiveCase::draw(std::int64_t salt) const {
  if (!workload_.fresh) return prepare(salt).inputs;
  at::manual_seed(salted(request_.seed, salt));
  return workload_.fresh({});
}

bool LiveCase::is_own_reference() const {
  return request_.call && has_float64_kernel(*request_.call);
}

/// Only an operator's reference returns its results that are numbers.
Workload LiveCase::to_call(bool for_answers) const {
  Workload workload = workload_;
  workload.run = autocasting(for_answers && is_own_reference() ? workload.reference : workload.run,
                             request_.autocast, params_.device());
  return workload;
}

protocol::Prepared LiveCase::summary() const {
  const bool scores = workload_.error || workload_.metrics;
  return {.per_call = static_cast<bool>(work_.before_call),
          .flops = workload_.flops,
          .bytes = workload_.bytes,
          .inputs = request_.digest ? std::optional{digest_of(workload_.inputs)} : std::nullopt,
          .checks = {.reference = static_cast<bool>(workload_.reference),
                     .is_own_reference = is_own_reference(),
                     .own_check = static_cast<bool>(workload_.check),
                     .scores = scores,
                     .scores_output = scores,
                     .tolerance = stated(workload_.tolerance)},
          .rehearsal_ns = work_.rehearsal_ns,
          .threads = at::get_num_threads(),
          .dtype = dtype_of_largest(workload_.inputs)};
}

Answers& LiveCase::answers() {
  if (answers_) return *answers_;
  work_ = {};
  return answers_.emplace(Answers::Subject{.timed = to_call(true),
                                           .prepare = [this] { return prepare(0); },
                                           .draw = std::bind_front(&LiveCase::draw, this),
                                           .timed_calls = renewal_.value().finish(),
                                           .device = params_.device(),
                                           .pass = params_.pass(),
                                           .seed = request_.seed});
}

}  // namespace ksweep
