#include "harness/worker/check.h"

#include <algorithm>
#include <cmath>

#include "harness/worker/case_inputs.h"
#include "harness/worker/comparison.h"
#include "harness/worker/passes.h"

namespace ksweep {
namespace {

at::ScalarType coarsest(const Tensors& tensors) {
  at::ScalarType found = at::kLong;
  for (const at::Tensor& tensor : tensors) {
    if (relative_tolerance(tensor.scalar_type(), 1) > relative_tolerance(found, 1)) {
      found = tensor.scalar_type();
    }
  }
  return found;
}

class Examination final : public Trial {
 public:
  Examination(const Workload& timed, const Workload& pristine, const CheckOptions& options)
      : timed_(&timed),
        pristine_(&pristine),
        differentiates_(options.differentiates),
        random_(options.seed, "check", at::device(options.device).dtype(at::kDouble)) {
    for (std::size_t i = 0; i < timed.inputs.size(); ++i) {
      const at::Tensor& original = pristine.inputs.at(i);
      if (!timed.inputs[i].equal(original)) timed.inputs[i].detach().copy_(original);
    }
    attached_ = timed.run(timed.inputs);
    for (const at::Tensor& output : attached_) {
      if (!output.defined())
        throw std::invalid_argument("the workload returns an undefined tensor");
      outputs_.push_back(output.detach());
    }
  }

  [[nodiscard]] const Tensors& inputs() const override { return pristine_->inputs; }
  [[nodiscard]] const Tensors& outputs() const override { return outputs_; }
  [[nodiscard]] bool differentiates() const override { return differentiates_; }
  at::Tensor normal(at::IntArrayRef shape) override { return random_.normal(shape); }

  Tensors gradients(const Tensors& output_gradients) override {
    return input_gradients(attached_, timed_->inputs, output_gradients);
  }

  void expect_close(std::string_view what, const at::Tensor& actual, const at::Tensor& expected,
                    const Tolerance& tolerance) override {
    record(what, compare(actual, expected, coarsest(outputs_), tolerance));
  }

  void compare_with_reference() {
    // Ours first, so that its graph is freed before the reference builds one.
    const Tensors seeds = differentiates_ ? random_gradients(attached_, random_) : Tensors{};
    const Tensors actual_gradients = differentiates_ ? gradients(seeds) : Tensors{};
    Tensors wide;
    for (const at::Tensor& input : inputs()) wide.push_back(widened_copy(input));
    if (differentiates_) require_gradients(wide);
    const Tensors expected = pristine_->reference(wide);
    if (expected.size() != outputs_.size()) {
      record("the workload", {.result = Comparison::Result::differs,
                              .detail = c10::str("returns ", outputs_.size(),
                                                 " tensors, and its reference ", expected.size())});
      return;
    }
    compare_all("output ", outputs_, expected);
    if (differentiates_ && passed_) {
      compare_all("the gradient of input ", actual_gradients,
                  input_gradients(expected, wide, seeds));
    }
  }

  [[nodiscard]] protocol::Verdict verdict() const {
    return {.checked = !passed_ || (compared_ && detail_.empty()),
            .passed = passed_,
            .error = error_,
            .detail = detail_};
  }

 private:
  void compare_all(const char* what, const Tensors& actual, const Tensors& expected) {
    for (std::size_t i = 0; i < actual.size(); ++i) {
      if (!actual[i].defined()) continue;
      // A float64 result of float32 inputs is only as good as float32.
      Tensors limiting{actual[i]};
      if (actual[i].is_floating_point() || actual[i].is_complex()) {
        limiting.insert(limiting.end(), inputs().begin(), inputs().end());
      }
      const Comparison comparison =
          compare(actual[i], expected[i], coarsest(limiting), pristine_->tolerance);
      error_ = std::fmax(error_, comparison.relative_error);
      record(c10::str(what, i), comparison);
    }
  }

  void record(std::string_view what, const Comparison& comparison) {
    compared_ = true;
    if (!passed_ || comparison.result == Comparison::Result::agrees) return;
    passed_ = comparison.result != Comparison::Result::differs;
    detail_ = c10::str(what, " ", comparison.detail);
  }

  const Workload* timed_;
  const Workload* pristine_;
  bool differentiates_;
  SeededInputs random_;
  Tensors attached_;
  Tensors outputs_;
  bool compared_ = false;
  bool passed_ = true;
  double error_ = not_a_number;
  std::string detail_;
};

}  // namespace

protocol::Verdict check_workload(const Workload& timed, const Workload& pristine,
                                 const CheckOptions& options) {
  Examination examination{timed, pristine, options};
  if (pristine.check) {
    pristine.check(examination);
  } else if (pristine.reference) {
    examination.compare_with_reference();
  }
  protocol::Verdict verdict = examination.verdict();
  // The figure of a wrong answer is worth having, but one of the wrong shape may throw.
  try {
    if (pristine.error) verdict.error = pristine.error(examination.outputs());
  } catch (const c10::Error&) {
    if (verdict.passed) throw;
  }
  return verdict;
}

}  // namespace ksweep
