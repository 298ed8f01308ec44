#include "harness/worker/gradients.h"

#include <ATen/ops/zeros_like.h>

#include <cmath>

#include "harness/core/ranges.h"
#include "harness/worker/tensors.h"

namespace ksweep {
namespace {

double distance(const at::Tensor& first, const at::Tensor& second) {
  const auto norm = dense(first).to(widest(first)).sub(dense(second)).norm().item<double>();
  return std::isnan(norm) ? INFINITY : norm;
}

}  // namespace

Tensors inexact_of(Tensors outputs) { return filter(std::move(outputs), is_inexact); }

Gradients gather(Tensors of_outputs, const Tensors& inputs, const Backward& backward) {
  Gradients all{std::move(of_outputs), Tensors(inputs.size())};
  for (std::size_t i = 0; i < backward.leaves.size(); ++i) {
    const at::Tensor& leaf = backward.leaves[i];
    const at::Tensor gradient =
        backward.found.at(i).defined() ? backward.found[i].detach().clone() : at::zeros_like(leaf);
    bool is_input = false;
    for (std::size_t place = 0; place < inputs.size(); ++place) {
      if (!inputs[place].is_same(leaf)) continue;
      all.of_inputs[place] = gradient;
      is_input = true;
    }
    if (is_input) continue;
    all.parameters.push_back(leaf);
    all.of_parameters.push_back(gradient);
  }
  return all;
}

Gradients differentiate(const Tensors& outputs, const Tensors& inputs, const Tensors& of_outputs,
                        bool retain_graph) {
  const Tensors roots = roots_of(outputs);
  const Tensors inexact = inexact_of(outputs);
  Backward backward{.leaves = joined(wanting_gradients(inputs), parameters_of(roots, inputs))};
  for (std::size_t i = 0; i < inexact.size(); ++i) {
    if (inexact[i].requires_grad())
      backward.seeds.push_back(of_outputs.at(i).to(inexact[i].scalar_type(), false, /*copy=*/true));
  }
  if (!backward.leaves.empty()) {
    backward.found = run_to_completion(roots[0].device(), [&] {
      return propagate(roots, backward.leaves, backward.seeds, retain_graph);
    });
  }
  return gather(of_outputs, inputs, backward);
}

protocol::Places pair_parameters(Gradients& theirs, const Gradients& ours) {
  Tensors free = std::exchange(theirs.of_parameters, {});
  protocol::Places unpaired;
  for (std::size_t place = 0; place < ours.parameters.size(); ++place) {
    const at::Tensor& parameter = ours.parameters[place];
    const at::Tensor& gradient = ours.of_parameters[place];
    at::Tensor* nearest = nullptr;
    for (std::size_t i = 0; i < free.size(); ++i) {
      const at::Tensor& other = theirs.parameters[i];
      if (!free[i].defined() || other.sizes() != parameter.sizes() ||
          !other.to(parameter).equal(parameter))
        continue;
      if (nearest == nullptr || distance(free[i], gradient) < distance(*nearest, gradient))
        nearest = &free[i];
    }
    theirs.of_parameters.push_back(nearest == nullptr ? at::zeros_like(gradient)
                                                      : std::exchange(*nearest, {}));
    if (nearest == nullptr) unpaired.push_back(static_cast<std::int64_t>(place));
  }
  return unpaired;
}

}  // namespace ksweep
