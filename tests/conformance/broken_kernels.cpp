// The scenarios of scenario_test.cpp: ours with planted faults, and small ones for the check and
// the passes of C++ work.

#include <ATen/ops/eye.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/zeros.h>

#include "kernels/householder/householder.h"
#include "scenarios/exponential.h"
#include "scenarios/householder.h"

namespace ksweep::scenarios {
namespace {

using kernels::blocked_wy;

/// Equal to `tensor`, with its gradient multiplied by `factor`.
at::Tensor with_gradient(const at::Tensor& tensor, const at::Tensor& factor) {
  return tensor.detach().add(tensor.sub(tensor.detach()).mul(factor));
}

at::Tensor ones_but_the_last(const at::Tensor& like, double last) {
  const at::Tensor factor = at::ones_like(like);
  factor[-1][-1][0].fill_(last);
  return factor;
}

using T = const at::Tensor&;

at::Tensor tau_of(T a) { return a.square().sum(1).reciprocal().mul(2); }

const std::map<std::string, HouseholderKernel>& broken_kernels() {
  static const std::map<std::string, HouseholderKernel> kernels{
      {"the identity, which is orthonormal",
       [](T a, T) { return a.mul(0).add(at::eye(a.size(1), a.size(2), a.options())); }},
      {"the wrong sign", [](T a, T tau) { return blocked_wy(a, tau).neg(); }},
      {"a dropped reflector",
       [](T a, T tau) {
         const at::Tensor keep = at::ones_like(tau);
         keep[-1][-1].zero_();
         return blocked_wy(a, tau.mul(keep));
       }},
      {"half precision", [](T a, T tau) { return blocked_wy(a, tau).to(at::kHalf).to(a.dtype()); }},
      {"one NaN", [](T a, T tau) { return blocked_wy(a, tau).mul(ones_but_the_last(a, NAN)); }},
      {"one zeroed element",
       [](T a, T tau) { return blocked_wy(a, tau).mul(ones_but_the_last(a, 0)); }},
      {"no gradient by tau", [](T a, T tau) { return blocked_wy(a, tau.detach()); }},
      {"one wrong element of the gradient",
       [](T a, T tau) { return blocked_wy(with_gradient(a, ones_but_the_last(a, 0)), tau); }},
      {"a constant tau", [](T a, T) { return blocked_wy(a, tau_of(a).detach()); }},
      {"a gradient on the diagonal", [](T a, T) { return blocked_wy(a, tau_of(a)); }},
      {"none", kernels::householder_product},
      {"the wrong shape", [](T a, T tau) { return blocked_wy(a, tau).slice(1, 1); }}};
  return kernels;
}

Workload prepare_broken(const Params& params, Inputs& inputs) {
  return reflect(broken_kernels().at(params.text("fault")),
                 params.flag("tau") ? Tau::given : Tau::left_out, params, inputs);
}

Workload scaled(Workload workload, const Params& params) {
  workload.run = [run = workload.run, factor = params.real("factor")](const Tensors& in) {
    return run(in)[0].mul(factor);
  };
  return workload;
}

Workload prepare_exponential(const Params& params, Inputs& inputs) {
  return scaled(matrix_exp().prepare(params, inputs), params);
}

Workload prepare_product(const Params& params, Inputs& inputs) {
  const auto product = [](const Tensors& in) { return in[0].mm(in[1]); };
  const std::int64_t m = params.size("m");
  const std::int64_t k = params.size("k");
  return scaled({.run = product,
                 .inputs = {inputs.normal({m, k}), inputs.normal({k, m})},
                 .reference = product},
                params);
}

/// Its answer is `size` everywhere, and the kernel's is `factor` times that from element `from` up
/// to `to`.
Workload prepare_constant(const Params& params, Inputs& /*inputs*/) {
  const at::Tensor factors = at::ones({params.size("rows"), params.size("columns")}, at::kDouble);
  factors.view(-1).slice(0, params.size("from"), params.size("to")).fill_(params.real("factor"));
  return {.run = [factors](const Tensors& in) { return in[0].mul(factors).to(in[0].dtype()); },
          .inputs = {factors.new_full(factors.sizes(), params.real("size"), params.dtype())},
          .reference = [](const Tensors& in) { return in[0].clone(); },
          .tolerance = {.growth = params.real("growth")}};
}

at::Tensor doubled(const Tensors& in) { return in[0].mul(2); }

Workload prepare_vector(const Params& params, Inputs& inputs) {
  const auto rounded = [](const Tensors& in) { return doubled(in).to(at::kHalf); };
  const std::map<std::string, Function> functions{
      {"doubled", doubled},
      {"added", [](const Tensors& in) { return in[0].add(in[0]); }},
      {"zeroed in place", [](const Tensors& in) { return in[0].zero_(); }},
      {"doubled in place", [](const Tensors& in) { return in[0].mul_(2); }},
      {"accumulated", [sum = at::zeros({100})](const Tensors& in) { return sum.add_(in[0], 2); }},
      {"wrong at its fourth call",
       [calls = std::make_shared<int>()](const Tensors& in) {
         return in[0].mul(++*calls == 4 ? 3 : 2);
       }},
      {"rounded", rounded},
      {"half detached", [](const Tensors& in) { return in[0].add(in[0].detach()); }},
      {"amplified", [](const Tensors& in) { return in[0].mul(1000).sin(); }},
      {"amplified wrongly", [](const Tensors& in) { return in[0].mul(1000.1).sin(); }},
      {"undefined", [] { return at::Tensor{}; }},
      {"void", [] {}},
      {"absent", {}}};
  return {.run = functions.at(params.text("run")),
          .inputs = {inputs.normal({100})},
          .reference = functions.at(params.text("reference"))};
}

/// Its metrics count what has been called.
Workload prepare_counted(const Params& params, Inputs& inputs) {
  const auto counts = std::make_shared<std::map<std::string, double>>();
  const at::Tensor input = inputs.normal({4});
  const at::Tensor weight = inputs.normal({4}).requires_grad_(true);
  weight.register_hook([counts](const at::Tensor&) { ++(*counts)["backward"]; });
  Workload workload{.run =
                        [counts, weight](const Tensors& in) {
                          ++(*counts)["forward"];
                          at::Tensor output = in[0].mul(weight);
                          (*counts)["graphs"] += output.requires_grad() ? 1 : 0;
                          return output;
                        },
                    .inputs = {input},
                    .metrics =
                        [counts, input, weight](const Tensors&) {
                          (*counts)["piled up"] =
                              input.grad().defined() || weight.grad().defined() ? 1 : 0;
                          return *counts;
                        }};
  if (params.flag("resets")) workload.reset = [counts] { ++(*counts)["reset"]; };
  return workload;
}

/// It has an input of 10 floats, and writes to a buffer of 1,000 by its address.
Workload prepare_scratch(const Params& /*params*/, Inputs& inputs) {
  inputs.normal({100'000});  // It is gone before the first call.
  return {.run = [buffer = at::zeros({1000})] { *buffer.data_ptr<float>() = 1; },
          .inputs = {inputs.normal({10})}};
}

}  // namespace
}  // namespace ksweep::scenarios

using namespace ksweep::scenarios;

KSWEEP_SCENARIOS(householder(), {.name = "broken", .prepare = prepare_broken},
                 {.name = "exponential", .prepare = prepare_exponential},
                 {.name = "product", .prepare = prepare_product},
                 {.name = "constant", .prepare = prepare_constant},
                 {.name = "vector", .prepare = prepare_vector},
                 {.name = "scratch", .prepare = prepare_scratch},
                 {.name = "counted", .prepare = prepare_counted})
