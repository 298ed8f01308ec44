#include "harness/native/timed_loop.h"

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

namespace ksweep::native {
namespace {

/// It keeps any gaps between the elements.
at::Tensor copy_with_strides(const at::Tensor& tensor) {
  const bool has_gaps = tensor.layout() == at::kStrided && !tensor.is_non_overlapping_and_dense() &&
                        std::ranges::count(tensor.strides(), 0) == 0;
  return has_gaps ? tensor.new_empty_strided(tensor.sizes(), tensor.strides()).copy_(tensor)
                  : tensor.clone();
}

}  // namespace

void TimedLoop::renew(std::int64_t /*calls*/, bool differentiates, bool backward_alone) {
  arguments = roots = leaves = {};  // First, so that two sets never live at once.
  if (reset) reset.discard({});
  arguments = fresh ? fresh({}) : inputs;
  std::int64_t place = 0;
  for (at::Tensor& argument : arguments) {
    if (!argument.defined()) continue;
    const bool is_constant = std::ranges::count(constants, place++) > 0;
    if (differentiates && !is_constant && (argument.is_floating_point() || argument.is_complex())) {
      if (!argument.is_leaf()) argument = argument.detach();
      leaves.push_back(argument.requires_grad_(true));
    }
    if (in_place_) argument = copy_with_strides(argument);
  }
  leaves.insert(leaves.end(), weights.begin(), weights.end());
  if (backward_alone) roots = forward();
}

void TimedLoop::autocast(at::DeviceType device, at::ScalarType dtype) {
  run_ = [run = std::move(run_), device, dtype](const Tensors& inputs) {
    const auto undo =
        c10::make_scope_exit([device, before = at::autocast::get_autocast_dtype(device)] {
          at::autocast::set_autocast_enabled(device, false);
          at::autocast::set_autocast_dtype(device, before);
          at::autocast::clear_cache();
        });
    at::autocast::set_autocast_dtype(device, dtype);
    at::autocast::set_autocast_enabled(device, true);
    return run(inputs);
  };
}

Tensors TimedLoop::call() {
  Tensors outputs = run_(arguments);
  if (outputs.empty() && in_place_) outputs = arguments;
  if (keeps_answers_) latest.outputs = outputs;
  return outputs;
}

Tensors TimedLoop::forward() {
  Tensors results = loss_ ? loss_(call()) : call();
  std::erase_if(results,
                [](const at::Tensor& one) { return !one.defined() || !one.requires_grad(); });
  return results;
}

void TimedLoop::backward(const Tensors& from, bool retain_graph) {
  // An output's shape may change with the values. Drawing a new gradient for it would be timed.
  for (std::size_t i = 0; i < std::min(seeds.size(), from.size()); ++i) {
    if (seeds[i].sizes() != from[i].sizes())
      seeds[i] = seeds[i].new_ones({}).expand(from[i].sizes());
  }
  Tensors gradients = torch::autograd::grad(from, leaves, seeds, retain_graph,
                                            /*create_graph=*/false, /*allow_unused=*/true);
  if (!keeps_answers_) return;
  latest.seeds = seeds;
  latest.gradients = std::move(gradients);
}

void TimedLoop::time_forward(std::int64_t calls) {
  if (keeps_answers_) {
    for (std::int64_t i = 0; i < calls; ++i) call();
  } else {
    for (std::int64_t i = 0; i < calls; ++i) run_.discard(arguments);
  }
}

void TimedLoop::time_backward(std::int64_t calls, bool retain_graph) {
  for (std::int64_t i = 0; i < calls; ++i) backward(roots, retain_graph);
}

void TimedLoop::time_both(std::int64_t calls) {
  for (std::int64_t i = 0; i < calls; ++i) backward(forward(), /*retain_graph=*/false);
}

}  // namespace ksweep::native
