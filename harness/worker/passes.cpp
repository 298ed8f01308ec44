#include "harness/worker/passes.h"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <set>

#include "harness/core/ranges.h"
#include "harness/worker/tensors.h"
#include "harness/worker/values.h"

namespace ksweep {
namespace {

/// An output's shape may change with the values. Making a new gradient would be timed.
void fit_seeds(Tensors& seeds, const Tensors& roots) {
  for (std::size_t i = 0; i < std::min(seeds.size(), roots.size()); ++i) {
    if (seeds[i].sizes() != roots[i].sizes())
      seeds[i] = seeds[i].new_ones({}).expand(roots[i].sizes());
  }
}

/// What a call works on.
class Stage {
 public:
  Stage(const Workload& workload, bool differentiates)
      : workload_(&workload), differentiates_(differentiates) {}

  void renew() {
    leaves = arguments = roots = {};  // First, so that two sets never live at once.
    if (workload_->reset) workload_->reset();
    Tensors inputs = workload_->fresh ? workload_->fresh({}) : workload_->inputs;
    if (differentiates_) inputs = as_leaves(inputs);
    leaves = wanting_gradients(inputs);
    if (parameters_) append(leaves, *parameters_);
    arguments = workload_->in_place ? map_each(inputs, strided_copy) : inputs;
    copied_bytes = 0;
    for (std::size_t i = 0; workload_->in_place && i < inputs.size(); ++i) {
      // A fresh original is freed at once, unless it is to get a gradient.
      if (is_plain(inputs[i]) && (!workload_->fresh || (differentiates_ && is_inexact(inputs[i]))))
        copied_bytes += static_cast<std::int64_t>(arguments[i].storage().nbytes());
    }
  }

  Tensors forward() {
    Tensors outputs = workload_->run(arguments);
    if (outputs.empty() && workload_->in_place) outputs = arguments;
    outputs = roots_of(workload_->loss ? workload_->loss(outputs) : outputs);
    if (!parameters_) append(leaves, parameters_.emplace(parameters_of(outputs, leaves)));
    return outputs;
  }

  void backward(const Tensors& from, bool retain_graph,
                const std::function<void(Backward)>& observe) {
    fit_seeds(seeds, from);
    Tensors found = propagate(from, leaves, seeds, retain_graph);
    if (observe && !seeds.empty()) observe({seeds, leaves, std::move(found)});
  }

  Tensors leaves;
  Tensors arguments;
  Tensors roots;
  Tensors seeds;
  std::int64_t copied_bytes = 0;

 private:
  const Workload* workload_;
  bool differentiates_;
  std::optional<Tensors> parameters_;  ///< Found in the first forward pass, which is no sample.
};

}  // namespace

Tensors as_leaves(const Tensors& inputs) {
  Tensors leaves = map_each(inputs, [](const at::Tensor& input) {
    if (!is_inexact(input)) return input;
    return at::Tensor{(input.is_leaf() ? input : input.detach()).requires_grad_(true)};
  });
  return tied(std::move(leaves), inputs);
}

Tensors parameters_of(const Tensors& outputs, const Tensors& inputs) {
  Tensors found;
  std::set<torch::autograd::Node*> seen{nullptr};
  std::vector<torch::autograd::Node*> pending;
  for (const at::Tensor& output : outputs) pending.push_back(output.grad_fn().get());
  while (!pending.empty()) {
    torch::autograd::Node* const node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    for (const torch::autograd::Edge& edge : node->next_edges())
      pending.push_back(edge.function.get());
    const auto* const leaf = dynamic_cast<torch::autograd::AccumulateGrad*>(node);
    const auto is_leaf = [leaf](const at::Tensor& input) { return input.is_same(leaf->variable); };
    if (leaf != nullptr && std::ranges::none_of(inputs, is_leaf)) found.push_back(leaf->variable);
  }
  return found;
}

Tensors wanting_gradients(Tensors tensors) {
  return filter(std::move(tensors),
                [](const at::Tensor& one) { return one.defined() && one.requires_grad(); });
}

Tensors roots_of(const Tensors& outputs) {
  Tensors roots = wanting_gradients(outputs);
  if (roots.empty()) throw Skip{"no output has a gradient by the inputs"};
  return roots;
}

Tensors propagate(const Tensors& roots, const Tensors& leaves, const Tensors& seeds,
                  bool retain_graph) {
  return torch::autograd::grad(roots, leaves, seeds, retain_graph, /*create_graph=*/false,
                               /*allow_unused=*/true);
}

Tensors random_gradients(const Tensors& outputs, std::int64_t seed) {
  return map_each(outputs, [&seed](const at::Tensor& output) {
    const at::Tensor gradient = normal_like(output, output.scalar_type(), seed++);
    return output.is_sparse() ? gradient.sparse_mask(output.detach().coalesce()) : gradient;
  });
}

TimedWork make_timed_work(const Workload& workload, const std::string& pass, std::int64_t seed,
                          const std::function<void(Backward)>& observe) {
  if (pass != "fwd" && pass != "bwd" && pass != "fwd_bwd") {
    throw std::invalid_argument("pass " + pass + " must be fwd, bwd or fwd_bwd");
  }
  const auto stage = std::make_shared<Stage>(workload, pass != "fwd");
  const bool per_call = workload.reset || workload.fresh || workload.in_place;
  if (!per_call || pass != "fwd") stage->renew();
  TimedWork work{.copied_bytes = [stage] { return stage->copied_bytes; }};
  if (per_call) {
    work.before_call = [stage, backward_alone = pass == "bwd"] {
      stage->renew();
      if (backward_alone) stage->roots = stage->forward();
    };
  }
  if (pass == "fwd") {
    work.loop = [stage, &run = workload.run](std::int64_t calls) {
      const Tensors& arguments = stage->arguments;
      for (std::int64_t i = 0; i < calls; ++i) run.discard(arguments);
    };
    return work;
  }
  const auto start = Clock::now();
  if (pass == "bwd" || !workload.loss) stage->roots = stage->forward();
  work.rehearsal_ns = nanoseconds_since(start);
  if (!workload.loss) stage->seeds = random_gradients(stage->roots, seed);
  if (pass == "fwd_bwd") stage->roots.clear();
  work.loop = [stage, observe, per_call, alone = pass == "bwd"](std::int64_t calls) {
    for (std::int64_t i = 0; i < calls; ++i)
      stage->backward(alone ? stage->roots : stage->forward(), alone && !per_call, observe);
  };
  return work;
}

}  // namespace ksweep
