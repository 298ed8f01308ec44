#include "harness/worker/check.h"

#include <algorithm>

#include "harness/worker/case_inputs.h"
#include "harness/worker/comparison.h"
#include "harness/worker/passes.h"
#include "harness/worker/reference.h"
#include "harness/worker/tensors.h"

namespace ksweep {
namespace {

class Examination final : public Trial {
 public:
  Examination(const Workload& timed, const Workload& pristine, const CheckOptions& options)
      : options_(options),
        random_(options.seed, "check", at::device(options.device).dtype(at::kDouble)),
        inputs_(pristine.inputs),
        leaves_(timed.fresh ? timed.fresh({}) : timed.inputs) {
    wait_for(options.device);
    if (timed.reset) timed.reset();
    wait_for(options.device);
    if (timed.fresh) {
      inputs_.clear();
      for (const at::Tensor& leaf : leaves_) inputs_.push_back(leaf.detach().clone());
    }
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      const at::Tensor& original = inputs_.at(i);
      if (leaves_[i].layout() != at::kStrided || leaves_[i].equal(original)) continue;
      leaves_[i].detach().copy_(original);
      overwrote_inputs_ = !timed.fresh && !timed.reset && !original.isnan().any().item<bool>();
    }
    if (options.differentiates) require_gradients(leaves_);
    const Tensors arguments = arguments_for(timed, leaves_);
    attached_ = run_to_completion(options.device, [&] { return timed.run(arguments); });
    if (attached_.empty() && timed.in_place) attached_ = arguments;
    for (const at::Tensor& output : attached_) {
      if (!output.defined())
        throw std::invalid_argument("the workload returns an undefined tensor");
      outputs_.push_back(output.detach());
    }
  }

  [[nodiscard]] const Tensors& inputs() const override { return inputs_; }
  [[nodiscard]] const Tensors& outputs() const override { return outputs_; }
  [[nodiscard]] bool differentiates() const override { return options_.differentiates; }
  at::Tensor normal(at::IntArrayRef shape) override { return random_.normal(shape); }

  Tensors gradients(const Tensors& output_gradients) override {
    return run_to_completion(options_.device,
                             [&] { return input_gradients(attached_, leaves_, output_gradients); });
  }

  void expect_close(std::string_view what, const at::Tensor& actual, const at::Tensor& expected,
                    const Tolerance& tolerance) override {
    findings_.add(what, compare(actual, expected, coarsest(outputs_, options_.tf32), tolerance));
  }

  void consult_reference(const Workload& pristine) {
    submission_ = {
        .inputs = inputs_, .outputs = outputs_, .tf32 = options_.tf32, .device = options_.device};
    // Ours first, so that its graph is freed before the reference builds one.
    if (differentiates()) {
      submission_.seeds = random_gradients(outputs_, random_);
      submission_.gradients = gradients(submission_.seeds);
    }
    findings_ = judge(submission_, pristine);
  }

  void appeal(const Workload& pristine, const std::function<Workload()>& prepare) {
    findings_ = hear_appeal(submission_, pristine, prepare, random_);
  }

  [[nodiscard]] protocol::Verdict verdict() const {
    const bool passed = findings_.result != Comparison::Result::differs;
    protocol::Verdict verdict{
        .checked = findings_.compared && findings_.result != Comparison::Result::undecidable,
        .passed = passed,
        .error = findings_.relative_error,
        .detail = findings_.detail};
    if (overwrote_inputs_ && verdict.detail.empty()) {
      verdict.detail = "each call saw what the last wrote to its inputs; set in_place";
    }
    return verdict;
  }

 private:
  CheckOptions options_;
  SeededInputs random_;
  Tensors inputs_;
  Tensors leaves_;
  Tensors attached_;
  Tensors outputs_;
  bool overwrote_inputs_ = false;
  Submission submission_;
  Findings findings_;
};

}  // namespace

Hearing check_workload(const Workload& timed, const std::function<Workload()>& prepare,
                       const CheckOptions& options) {
  const Workload pristine = prepare();
  const auto examination = std::make_shared<Examination>(timed, pristine, options);
  const auto conclude = [examination, pristine, &timed] {
    protocol::Verdict verdict = examination->verdict();
    if (pristine.check || !verdict.checked) verdict.error = not_a_number;
    // The figures of a wrong answer are worth having, but one of the wrong shape may throw.
    try {
      if (pristine.error) verdict.error = pristine.error(examination->outputs());
      if (timed.metrics) verdict.metrics = timed.metrics(examination->outputs());
    } catch (const c10::Error&) {
      if (verdict.passed) throw;
    }
    return verdict;
  };
  const bool by_reference = !pristine.check && pristine.reference;
  if (pristine.check) pristine.check(*examination);
  if (by_reference) examination->consult_reference(pristine);
  return {.verdict = conclude(), .appeal = [=] {
            if (by_reference) examination->appeal(pristine, prepare);
            return conclude();
          }};
}

}  // namespace ksweep
