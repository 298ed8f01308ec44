// The scenario `twin` of conformance.tsv. twin.py has the same modes.

#include <ATen/ops/rand_like.h>
#include <ATen/ops/randn.h>
#include <c10/core/DefaultDtype.h>
#include <ksweep/scenario.h>

namespace {

using ksweep::Function;
using ksweep::Tensors;
using ksweep::Workload;
using In = const Tensors&;

at::Tensor doubled(In in) { return in[0].mul(2); }

Workload prepare(const ksweep::Params& params, ksweep::Inputs& inputs) {
  const at::Tensor x = inputs.normal({8, 8});
  const at::Tensor weight = inputs.normal({8, 8}).requires_grad_(true);
  if (params.text("mode") == "sets_dtype") {
    const at::Tensor drawn = at::randn({8, 8}, x.device());
    c10::set_default_dtype(caffe2::TypeMeta::Make<double>());
    return {.run = [answer = drawn.mul(2)] { return answer.clone(); },
            .inputs = {drawn},
            .reference = doubled};
  }
  const auto against = [&x](Function run, Function reference = doubled, double tolerance = 0) {
    return Workload{.run = std::move(run),
                    .inputs = {x},
                    .reference = std::move(reference),
                    .tolerance = {.relative = tolerance}};
  };
  const auto checked = [&x](double factor) {
    return Workload{.run = doubled, .inputs = {x}, .check = [factor](ksweep::Trial& trial) {
                      trial.expect_close("it", trial.outputs()[0], trial.inputs()[0].mul(factor),
                                         {});
                    }};
  };
  const auto scaled = [](double factor) { return [factor](In in) { return in[0].mul(factor); }; };
  const auto layer = [weight](In in) { return in[0].mm(weight); };
  const auto noisy = [](In in) { return in[0].mul(at::rand_like(in[0])); };
  const auto amplified = [](In in) { return in[0].mul(1000).sin(); };
  const auto nan = [](In in) { return in[0].mul(NAN); };
  const std::map<std::string, Workload> modes{
      {"right", against(doubled)},
      {"wrong", against(scaled(2.5))},
      {"slightly_wrong", against(scaled(2.002))},
      {"tolerated", against(scaled(2.002), doubled, 0.01)},
      {"too_tolerant", against(doubled, doubled, 0.5)},
      {"wrong_gradient", against([](In in) { return in[0].add(in[0].detach()); })},
      {"wrong_shape", against([](In in) { return doubled(in).flatten(); })},
      {"too_many", against([](In in) { return Tensors{doubled(in), in[0]}; })},
      {"coarse", against([](In in) { return doubled(in).to(at::kHalf); })},
      {"overwrites", against([](In in) { return in[0].mul_(2); })},
      {"no_gradient", against([](In in) { return doubled(in).detach(); })},
      {"weights", against(layer, layer)},
      {"only_weights",
       {.run = [weight] { return weight.mul(2); },
        .reference = [weight] { return weight.add(weight); }}},
      {"random", against(noisy, noisy)},
      {"amplified", against(amplified, amplified)},
      {"all_nan", against(nan, nan)},
      {"negative_flops", {.run = doubled, .inputs = {x}, .reference = doubled, .flops = -1}},
      {"nan_bytes", {.run = doubled, .inputs = {x}, .reference = doubled, .bytes = NAN}},
      {"no_reference", against(doubled, {})},
      {"reference_skips", against(doubled, [] { throw ksweep::Skip{"not today"}; })},
      {"reference_throws", against(doubled, [] { throw std::runtime_error{"broken"}; })},
      {"check_passes", checked(2)},
      {"check_fails", checked(3)}};
  return modes.at(params.text("mode"));
}

}  // namespace

KSWEEP_SCENARIOS(ksweep::Scenario{.name = "twin",
                                  .axes = {{.name = "mode"},
                                           ksweep::pass_axis(),
                                           ksweep::dtype_axis({"float32", "float64", "bfloat16"})},
                                  .prepare = prepare})
