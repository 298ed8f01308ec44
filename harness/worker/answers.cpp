#include "harness/worker/answers.h"

#include <ATen/Context.h>

#include <algorithm>

#include "harness/core/ranges.h"
#include "harness/worker/case_inputs.h"
#include "harness/worker/deviation.h"
#include "harness/worker/passes.h"
#include "harness/worker/tensors.h"

namespace ksweep {
namespace {

Tensors detached(const Tensors& tensors) { return map_each(tensors, &at::Tensor::detach); }

Tensors parts_of(const KeptAnswer& answer) {
  Tensors parts = answer.outputs;
  append(parts, answer.gradients);
  return parts;
}

bool allows_tf32() {
  try {
    return at::globalContext().allowTF32CuBLAS() || at::globalContext().allowTF32CuDNN();
  } catch (const c10::Error&) {  // The scenario has set it through the newer interface.
    return true;
  }
}

class MeasuringTrial final : public Trial {
 public:
  MeasuringTrial(const KeptAnswer& answer, std::int64_t seed, at::Device device,
                 bool differentiates, protocol::Underflow underflow)
      : answer_(&answer),
        outputs_(detached(answer.outputs)),
        random_(seed, "check", at::device(device).dtype(at::kDouble)),
        device_(device),
        differentiates_(differentiates),
        underflow_(std::move(underflow)) {}

  [[nodiscard]] const Tensors& inputs() const override { return answer_->originals; }
  [[nodiscard]] const Tensors& outputs() const override { return outputs_; }
  [[nodiscard]] bool differentiates() const override { return differentiates_; }
  at::Tensor normal(at::IntArrayRef shape) override { return random_.normal(shape); }

  Tensors gradients(const Tensors& output_gradients) override {
    result.saw_gradients = true;
    return run_to_completion(device_, [&] {
      return input_gradients(answer_->outputs, answer_->inputs, output_gradients);
    });
  }

  void expect_close(std::string_view what, const at::Tensor& actual, const at::Tensor& expected,
                    const Tolerance& tolerance) override {
    result.expectations.push_back(
        {std::string{what}, description(actual), description(expected), stated(tolerance),
         deviation(actual, expected, {.magnitude = tolerance.magnitude}, underflow_)});
  }

  protocol::OwnCheck result;

 private:
  const KeptAnswer* answer_;
  Tensors outputs_;
  SeededInputs random_;
  at::Device device_;
  bool differentiates_;
  protocol::Underflow underflow_;
};

}  // namespace

protocol::Answer Answers::call(const Function& function, KeptAnswer& answer) const {
  if (differentiates_) require_gradients(answer.inputs);
  const Tensors arguments = arguments_for(timed_, answer.inputs);
  answer.outputs = run_to_completion(device_, [&] { return function(arguments); });
  if (answer.outputs.empty() && timed_.in_place) answer.outputs = arguments;
  if (!std::ranges::all_of(answer.outputs, &at::Tensor::defined))
    throw std::invalid_argument("the workload returns an undefined tensor");
  return {.inputs = map_each(answer.inputs, description),
          .outputs = map_each(answer.outputs, description),
          .tf32 = device_.is_cuda() && allows_tf32()};
}

protocol::Answer Answers::operator()(const protocol::Run& request) {
  underflow_ = request.underflow;
  if (request.source) source_ = prepare_(*request.source);
  KeptAnswer& answer = kept_[request.name] = {.originals = source_.inputs};
  if (timed_.reset) timed_.reset();
  answer.inputs =
      run_to_completion(device_, [&] { return timed_.fresh ? timed_.fresh({}) : timed_.inputs; });
  bool changed = false;
  if (timed_.fresh) answer.originals.resize(answer.inputs.size());
  for (std::size_t i = 0; i < answer.inputs.size(); ++i) {
    const at::Tensor input = answer.inputs[i].detach();
    at::Tensor& original = answer.originals.at(i);
    if (timed_.fresh) original = input.clone();
    if (input.layout() != at::kStrided || input.equal(original)) continue;
    input.copy_(original.detach());
    changed = changed || !original.isnan().any().item<bool>();
  }
  protocol::Answer reply = call(timed_.run, answer);
  reply.inputs_changed = changed;
  if (request.own_check) {
    MeasuringTrial trial{answer, request.source.value().seed, device_, differentiates_, underflow_};
    source_.check(trial);
    reply.own_check = std::move(trial.result);
  }
  return reply;
}

protocol::Answer Answers::operator()(const protocol::RunReference& request) {
  const KeptAnswer& earlier = kept_.at(request.inputs_of);
  KeptAnswer& answer = kept_[request.name] = {.output_gradients = earlier.output_gradients};
  std::int64_t seed = request.nudge_seed;
  for (const at::Tensor& original : earlier.originals) {
    const at::Tensor copy = request.widen ? widened_copy(original) : original.detach().clone();
    if (request.nudge != 0 && is_inexact(copy) && copy.layout() == at::kStrided) {
      const at::Tensor signs = make_tensor({.sizes = copy.sizes().vec(), .seed = seed++},
                                           copy.options().dtype(at::kDouble))
                                   .sign_();
      copy.mul_(signs.mul_(request.nudge).add_(1));
    }
    answer.inputs.push_back(request.rearrange ? rearranged(copy) : copy);
  }
  if (!request.source) return call(source_.reference, answer);
  const Workload again = prepare_(*request.source);
  at::manual_seed(request.seed);
  return call(again.reference, answer);
}

protocol::Gradients Answers::operator()(const protocol::Differentiate& request) {
  KeptAnswer& answer = kept_.at(request.name);
  protocol::Gradients reply{.parameters = std::ssize(parameters_of(answer.outputs, answer.inputs))};
  if (answer.output_gradients.empty())
    answer.output_gradients = random_gradients(answer.outputs, request.seed);
  answer.gradients = run_to_completion(device_, [&] {
    return input_gradients(answer.outputs, answer.inputs, answer.output_gradients);
  });
  for (const at::Tensor& gradient : answer.gradients)
    reply.of_inputs.push_back(gradient.defined() ? std::optional{description(gradient)}
                                                 : std::nullopt);
  return reply;
}

protocol::Deviations Answers::operator()(const protocol::Compare& request) {
  const Tensors actual = parts_of(kept_.at(request.actual));
  const Tensors expected = parts_of(kept_.at(request.expected));
  protocol::Deviations reply{std::vector<protocol::Deviation>(request.allowances.size())};
  for (std::size_t i = 0; i < request.allowances.size(); ++i) {
    if (!actual.at(i).defined() || !expected.at(i).defined()) continue;
    reply.deviations[i] = deviation(actual[i], expected[i], request.allowances[i], underflow_,
                                    kept_.at(request.expected).slack[i]);
  }
  return reply;
}

protocol::Done Answers::operator()(const protocol::AddSlack& request) {
  const Tensors moved = parts_of(kept_.at(request.moved));
  const Tensors expected = parts_of(kept_.at(request.expected));
  for (std::size_t i = 0; i < expected.size() && moved.size() == expected.size(); ++i) {
    if (!expected[i].defined() || moved[i].sizes() != expected[i].sizes()) continue;
    const at::Tensor change =
        distances(dense(moved[i].detach()), dense(expected[i].detach()), underflow_)
            .nan_to_num_(0, 0);
    at::Tensor& slack = kept_.at(request.expected).slack[i];
    slack = slack.defined() ? slack.maximum(change) : change;
  }
  return {};
}

protocol::Scores Answers::operator()(const protocol::Score& request) {
  const Tensors outputs = detached(kept_.at(request.name).outputs);
  protocol::Scores scores{.has_error = static_cast<bool>(source_.error)};
  if (source_.error) scores.error = source_.error(outputs);
  if (timed_.metrics) scores.metrics = timed_.metrics(outputs);
  return scores;
}

}  // namespace ksweep
