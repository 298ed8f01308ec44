#include "harness/worker/reference.h"

#include <ATen/Context.h>

#include <algorithm>
#include <cmath>

#include "harness/worker/passes.h"
#include "harness/worker/tensors.h"

namespace ksweep {
namespace {

using enum Comparison::Result;

Tensors joined(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The reference's outputs, then its gradients if it has as many outputs as the submission.
/// `factors` multiply the inputs, where there are any.
Tensors consult(const Workload& workload, const Submission& submission,
                const Tensors& factors = {}) {
  Tensors wide;
  for (std::size_t i = 0; i < submission.inputs.size(); ++i) {
    wide.push_back(widened_copy(submission.inputs[i]));
    if (i < factors.size() && factors[i].defined()) wide.back().mul_(factors[i]);
  }
  if (!submission.seeds.empty()) require_gradients(wide);
  const Tensors arguments = arguments_for(workload, wide);
  Tensors outputs =
      run_to_completion(submission.device, [&] { return workload.reference(arguments); });
  if (outputs.empty() && workload.in_place) outputs = arguments;
  const bool comparable =
      std::ranges::equal(outputs, submission.outputs, [](const at::Tensor& a, const at::Tensor& b) {
        return a.sizes() == b.sizes() && is_inexact(a) == is_inexact(b);
      });
  if (submission.seeds.empty() || !comparable) return outputs;
  return joined(outputs, run_to_completion(submission.device, [&] {
                  return input_gradients(outputs, wide, submission.seeds);
                }));
}

/// Without the scenario's word, guesses the longest sum from the sizes: a reduction's is the ratio
/// of input to output, and a product's or a convolution's about the root of its largest operand.
Tolerance tolerance_for(const at::Tensor& answer, const Submission& submission,
                        const Workload& workload) {
  Tolerance tolerance = workload.tolerance;
  if (tolerance.growth > 0) return tolerance;
  double largest = 1;
  for (const at::Tensor& tensor : joined(submission.inputs, submission.outputs)) {
    largest = std::max(largest, static_cast<double>(tensor.numel()));
  }
  const double reduction = largest / std::max(1.0, static_cast<double>(answer.numel()));
  tolerance.growth = std::sqrt(std::max(reduction, std::sqrt(largest)));
  return tolerance;
}

/// A float64 result of float32 inputs is only as good as float32.
at::ScalarType precision_of(const at::Tensor& answer, const Submission& submission) {
  return is_inexact(answer) ? coarsest(joined({answer}, submission.inputs), submission.tf32)
                            : at::kLong;
}

/// An answer must not earn a wider tolerance by being rounded further than it was asked to be.
bool is_needlessly_coarse(const at::Tensor& answer, const at::Tensor& expected,
                          const Submission& submission) {
  const double given = relative_tolerance(coarsest(submission.inputs, false), {});
  const double wanted = relative_tolerance(expected.scalar_type(), {});
  return given > 0 && relative_tolerance(answer.scalar_type(), {}) > std::max(given, wanted);
}

Findings compare_all(const Tensors& actual, const Tensors& expected, const Submission& submission,
                     const Workload& workload, const Tensors& slack = {}) {
  Findings findings;
  const std::size_t outputs = submission.outputs.size();
  const Tensors answers = joined(submission.outputs, submission.gradients);
  if (expected.size() != actual.size() && expected.size() != outputs) {
    findings.add(
        "the workload",
        {.result = differs,
         .detail = c10::str("returns ", outputs, " tensors, and its reference ", expected.size())});
    return findings;
  }
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!actual[i].defined() || !expected[i].defined()) continue;
    Comparison comparison = compare(actual[i], expected[i], precision_of(answers[i], submission),
                                    tolerance_for(answers[i], submission, workload),
                                    slack.empty() ? at::Tensor{} : slack[i]);
    if (comparison.result == agrees && workload.tolerance.relative == 0 &&
        is_needlessly_coarse(actual[i], expected[i], submission)) {
      comparison.result = undecidable;
      comparison.detail = "has a coarser dtype than its inputs; state a tolerance";
    }
    findings.add(
        i < outputs ? c10::str("output ", i) : c10::str("the gradient of input ", i - outputs),
        comparison);
  }
  return findings;
}

/// Widens each answer's slack to take in how far it has `moved`.
void allow_for(Tensors& slack, const Tensors& moved, const Tensors& expected) {
  for (std::size_t i = 0; i < expected.size() && moved.size() == expected.size(); ++i) {
    if (!expected[i].defined() || moved[i].sizes() != expected[i].sizes()) continue;
    const at::Tensor change =
        distances(dense(moved[i].detach()), dense(expected[i].detach())).nan_to_num_(0, 0);
    slack[i] = slack[i].defined() ? slack[i].maximum(change) : change;
  }
}

/// How far each answer moves when the inputs move by a quarter of the tolerance. Both signs of a
/// direction are tried, so an input near a kink, as of relu, is sure to cross it.
Tensors sensitivity(const Submission& submission, const Workload& workload, const Tensors& expected,
                    Inputs& random) {
  const at::Tensor& first = submission.outputs.at(0);
  const at::ScalarType precision =
      coarsest(joined(submission.outputs, submission.inputs), submission.tf32);
  const double step = relative_tolerance(precision, tolerance_for(first, submission, workload)) / 4;
  Tensors slack(expected.size());
  for (int direction = 0; direction < 2; ++direction) {
    Tensors factors;
    for (const at::Tensor& input : submission.inputs) {
      const bool moves = is_inexact(input) && input.layout() == at::kStrided;
      factors.push_back(
          moves ? random.normal(input.sizes()).sign_().mul_(step).add_(1).to(input.device())
                : at::Tensor{});
    }
    for (int side = 0; side < 2; ++side) {
      allow_for(slack, consult(workload, submission, factors), expected);
      for (const at::Tensor& factor : factors) {
        if (factor.defined()) factor.neg_().add_(2);
      }
    }
  }
  return slack;
}

}  // namespace

Findings judge(const Submission& submission, const Workload& workload) {
  return compare_all(joined(submission.outputs, submission.gradients),
                     consult(workload, submission), submission, workload);
}

Findings hear_appeal(const Submission& submission, const Workload& workload,
                     const std::function<Workload()>& prepare, Inputs& random) {
  const Tensors answers = joined(submission.outputs, submission.gradients);
  const Tensors expected = consult(workload, submission);
  Findings findings = compare_all(answers, expected, submission, workload);
  if (findings.result != differs || expected.size() != answers.size()) return findings;

  const Workload again = prepare();
  at::manual_seed(at::globalContext().defaultGenerator(at::kCPU).current_seed() + 1);
  const Tensors repeated = consult(again, submission);
  if (repeated.size() != expected.size() ||
      compare_all(repeated, expected, submission, workload).result == differs) {
    return {.compared = true, .result = undecidable, .detail = "the reference is random"};
  }
  if (workload.tolerance.growth > 0 || workload.tolerance.relative > 0) return findings;
  return compare_all(answers, expected, submission, workload,
                     sensitivity(submission, workload, expected, random));
}

}  // namespace ksweep
