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
  Operands& operands = turns[0];
  auto& [arguments, roots, leaves, seeds] = operands;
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
  if (backward_alone) roots = forward(operands);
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

TimedLoop::Operands& TimedLoop::next_turn() {
  if (turn_ >= turns.size()) turn_ = 0;
  return turns[turn_++];
}

Tensors TimedLoop::call(const Operands& operands) {
  Tensors outputs = run_(operands.arguments);
  if (outputs.empty() && in_place_) outputs = operands.arguments;
  if (keeps_answers_) latest.outputs = outputs;
  return outputs;
}

Tensors TimedLoop::forward(const Operands& operands) {
  Tensors results = loss_ ? loss_(call(operands)) : call(operands);
  std::erase_if(results,
                [](const at::Tensor& one) { return !one.defined() || !one.requires_grad(); });
  return results;
}

void TimedLoop::backward(Operands& operands, const Tensors& from, bool retain_graph) {
  Tensors& seeds = operands.seeds;
  // An output's shape may change with the values. Drawing a new gradient for it would be timed.
  for (std::size_t i = 0; i < std::min(seeds.size(), from.size()); ++i) {
    if (seeds[i].sizes() != from[i].sizes())
      seeds[i] = seeds[i].new_ones({}).expand(from[i].sizes());
  }
  Tensors gradients = torch::autograd::grad(from, operands.leaves, seeds, retain_graph,
                                            /*create_graph=*/false, /*allow_unused=*/true);
  if (!keeps_answers_) return;
  latest.seeds = seeds;
  latest.gradients = std::move(gradients);
}

void TimedLoop::time_forward(std::int64_t calls) {
  if (keeps_answers_) {
    for (std::int64_t i = 0; i < calls; ++i) call(next_turn());
  } else if (turns.size() == 1) {  // Taking turns would double the time of an empty call.
    const Tensors& arguments = turns[0].arguments;
    for (std::int64_t i = 0; i < calls; ++i) run_.discard(arguments);
  } else {
    for (std::int64_t i = 0; i < calls; ++i) run_.discard(next_turn().arguments);
  }
}

void TimedLoop::time_backward(std::int64_t calls, bool retain_graph) {
  for (std::int64_t i = 0; i < calls; ++i) {
    Operands& operands = next_turn();
    backward(operands, operands.roots, retain_graph);
  }
}

void TimedLoop::time_both(std::int64_t calls) {
  for (std::int64_t i = 0; i < calls; ++i) {
    Operands& operands = next_turn();
    backward(operands, forward(operands), /*retain_graph=*/false);
  }
}

}  // namespace ksweep::native
