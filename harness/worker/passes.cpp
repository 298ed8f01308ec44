#include "harness/worker/passes.h"

#include <ATen/ops/complex.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/autograd.h>

namespace ksweep {
namespace {

bool takes_gradient(const at::Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

/// Those of `tensors` whose counterpart in `guide` takes a gradient.
Tensors select(const Tensors& tensors, const Tensors& guide) {
  Tensors chosen;
  for (std::size_t i = 0; i < guide.size(); ++i) {
    if (takes_gradient(guide[i])) chosen.push_back(tensors.at(i));
  }
  return chosen;
}

Tensors roots_of(const Tensors& outputs) {
  Tensors roots = select(outputs, outputs);
  if (roots.empty()) {
    throw std::invalid_argument(
        "no output depends differentiably on the workload's inputs; use pass=fwd");
  }
  return roots;
}

Tensors differentiate(const Tensors& roots, const Tensors& leaves, const Tensors& seeds,
                      bool retain_graph) {
  return torch::autograd::grad(roots, leaves, seeds, retain_graph, /*create_graph=*/false,
                               /*allow_unused=*/true);
}

}  // namespace

void require_gradients(const Tensors& inputs) {
  for (const at::Tensor& input : inputs) {
    if (input.is_floating_point() || input.is_complex()) input.requires_grad_(true);
  }
}

Tensors random_gradients(const Tensors& outputs, Inputs& random) {
  Tensors gradients(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!takes_gradient(outputs[i])) continue;
    const auto draw = [&] {
      return random.normal(outputs[i].sizes()).to(c10::toRealValueType(outputs[i].scalar_type()));
    };
    const at::Tensor real = draw();
    gradients[i] = outputs[i].is_complex() ? at::complex(real, draw()) : real;
  }
  return gradients;
}

Tensors input_gradients(const Tensors& outputs, const Tensors& inputs,
                        const Tensors& output_gradients) {
  Tensors seeds(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (takes_gradient(outputs[i])) seeds[i] = output_gradients.at(i).to(outputs[i].scalar_type());
  }
  const Tensors found = differentiate(roots_of(outputs), select(inputs, inputs),
                                      select(seeds, outputs), /*retain_graph=*/false);
  Tensors gradients(inputs.size());
  auto next = found.begin();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!takes_gradient(inputs[i])) continue;
    gradients[i] = next->defined() ? *next : at::zeros_like(inputs[i]);
    ++next;
  }
  return gradients;
}

Loop make_loop(const Workload& workload, const std::string& pass, Inputs& random) {
  if (pass == "fwd") {
    return [&workload](std::int64_t calls) {
      for (std::int64_t i = 0; i < calls; ++i) workload.run.discard(workload.inputs);
    };
  }
  if (pass != "bwd" && pass != "fwd_bwd") {
    throw std::invalid_argument("pass " + pass + " must be fwd, bwd or fwd_bwd");
  }
  require_gradients(workload.inputs);
  const Tensors leaves = select(workload.inputs, workload.inputs);
  const auto forward = [&workload] {
    Tensors outputs = workload.run(workload.inputs);
    return roots_of(workload.loss ? workload.loss(outputs) : outputs);
  };
  const Tensors roots = pass == "bwd" || !workload.loss ? forward() : Tensors{};
  const Tensors seeds = workload.loss ? Tensors{} : random_gradients(roots, random);
  if (pass == "bwd") {
    return [roots, leaves, seeds](std::int64_t calls) {
      for (std::int64_t i = 0; i < calls; ++i) differentiate(roots, leaves, seeds, true);
    };
  }
  return [forward, leaves, seeds](std::int64_t calls) {
    for (std::int64_t i = 0; i < calls; ++i) differentiate(forward(), leaves, seeds, false);
  };
}

}  // namespace ksweep
