#include <ATen/ops/eye.h>
#include <ATen/ops/ones_like.h>
#include <gmock/gmock.h>

#include "harness/worker/live_case.h"
#include "harness/worker/operator_workload.h"
#include "kernels/householder/householder.h"
#include "scenarios/exponential.h"
#include "scenarios/householder.h"
#include "tests/support/check_in_process.h"

namespace ksweep::scenarios {
namespace {

using kernels::blocked_wy;
using testing::check_in_process;

Case shape(std::int64_t b, std::int64_t d, std::int64_t r, const std::string& dtype = "float32") {
  return {{"threads", 1}, {"pass", "fwd_bwd"}, {"dtype", dtype}, {"b", b}, {"d", d}, {"r", r}};
}

Verdict judge(const HouseholderKernel& kernel, const Case& point, Tau tau = Tau::given) {
  const Scenario scenario{.prepare = [&](const Params& params, Inputs& inputs) {
    return reflect(kernel, tau, params, inputs);
  }};
  return check_in_process(scenario, {.point = point});
}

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
      {"the wrong shape", [](T a, T tau) { return blocked_wy(a, tau).slice(1, 1); }}};
  return kernels;
}

TEST(HouseholderScenario, NoBrokenKernelPasses) {
  for (const Case& point :
       {shape(3, 5, 2), shape(2, 96, 96), shape(130, 1024, 4), shape(2, 40, 33, "float64")}) {
    EXPECT_TRUE(judge(kernels::householder_product, point).passed);
    for (const auto& [fault, kernel] : broken_kernels()) {
      EXPECT_FALSE(judge(kernel, point).passed) << fault << " at " << to_text(point);
    }
  }
}

TEST(HouseholderScenario, WithoutTauWantsTheGradientThroughItButNoneOnTheDiagonal) {
  const auto passes = [](const HouseholderKernel& kernel) {
    return judge(kernel, shape(3, 20, 5), Tau::left_out).passed;
  };
  const auto tau_of = [](T a) { return a.square().sum(1).reciprocal().mul(2); };
  EXPECT_TRUE(passes(kernels::householder_product));
  EXPECT_FALSE(passes([&](T a, T) { return blocked_wy(a, tau_of(a).detach()); }));
  EXPECT_FALSE(passes([&](T a, T) { return blocked_wy(a, tau_of(a)); }));
}

TEST(HouseholderScenario, AccusesNoRightKernelWhateverTheSeed) {
  const Scenario scenario = householder();
  for (Case point :
       {shape(512, 1, 1), shape(512, 2, 1), shape(512, 2, 2), shape(1, 2, 2), shape(128, 4, 4),
        shape(1, 3, 2, "float64"), shape(4, 50, 50), shape(4, 100, 2, "float64")}) {
    point.emplace_back("impl", "");
    for (const std::string& impl : scenario.axes.at(0).choices) {
      point.back().second = impl;
      for (std::int64_t seed = 0; seed < 10; ++seed) {
        const Verdict verdict = check_in_process(scenario, {.point = point, .seed = seed});
        EXPECT_TRUE(verdict.checked && verdict.passed) << to_text(point) << ": " << verdict.detail;
      }
    }
  }
}

TEST(HouseholderScenario, AccusesNoTallFrameWhoseFirstRowsCancel) {
  for (const Case& point : {shape(64, 16384, 4), shape(32, 32768, 4, "float64")}) {
    EXPECT_EQ(judge(kernels::householder_product, point).detail, "");
  }
}

TEST(HouseholderScenario, TimedWorkNeverTouchesTheHost) {
  for (const char* const impl : {"ksweep", "wy", "sequential"}) {
    Case point = shape(2, 50, 40);
    point.emplace_back("impl", impl);
    const Scenario scenario = householder();
    EXPECT_NO_THROW(LiveCase(scenario, {.point = point}, at::kMeta).work().loop(1));
  }
}

TEST(OrthogonalityError, SeesEveryBlockAndNan) {
  const at::Tensor q = at::eye(600).unsqueeze(0);
  EXPECT_EQ(orthogonality_error({q}), 0);
  q[0][599][300].fill_(0.125);
  EXPECT_EQ(orthogonality_error({q}), 0.125);
  q[0][599][599].fill_(NAN);
  EXPECT_TRUE(std::isnan(orthogonality_error({q})));
}

Verdict judge_scaled(Scenario scenario, const Case& point, double factor) {
  scenario.prepare = [prepare = scenario.prepare, factor](const Params& params, Inputs& inputs) {
    Workload workload = prepare(params, inputs);
    workload.run = [run = workload.run, factor](const Tensors& in) {
      return run(in)[0].mul(factor);
    };
    return workload;
  };
  return check_in_process(scenario, {.point = point});
}

TEST(MatrixExpScenario, CanFailEvenInFloat64) {
  EXPECT_TRUE(judge_scaled(matrix_exp(), shape(2, 30, 1, "float64"), 1).passed);
  EXPECT_FALSE(judge_scaled(matrix_exp(), shape(2, 30, 1, "float64"), 1 + 1e-11).passed);
  EXPECT_FALSE(judge_scaled(matrix_exp(), shape(2, 30, 1), 1.001).passed);
}

TEST(MatrixExpScenario, AllowsForThePolynomialThatSmallNormsGet) {
  const Scenario scenario = matrix_exp();
  for (const char* const dtype : {"float32", "float64"}) {
    for (std::int64_t seed = 0; seed < 500; ++seed) {
      EXPECT_EQ(check_in_process(scenario, {.point = shape(1, 2, 1, dtype), .seed = seed}).detail,
                "");
    }
  }
}

TEST(OperatorScenario, AllowsCancellationButNotTf32) {
  const auto product = [](std::int64_t m, std::int64_t k, std::int64_t seed) {
    const Call call{.name = "aten::mm.",
                    .arguments = {{TensorSpec{.sizes = {m, k}, .seed = seed}},
                                  {TensorSpec{.sizes = {k, m}, .seed = seed + 1000}}}};
    return Scenario{.prepare = [call](const Params& params, Inputs&) {
      return operator_workload(call, params);
    }};
  };
  for (std::int64_t seed = 0; seed < 200; ++seed) {
    EXPECT_TRUE(judge_scaled(product(1, 100'000, seed), {{"threads", 1}}, 1).passed) << seed;
  }
  const Case point{{"threads", 1}, {"pass", "fwd_bwd"}};
  EXPECT_TRUE(judge_scaled(product(64, 1024, 0), point, 1).passed);
  EXPECT_FALSE(judge_scaled(product(64, 1024, 0), point, 1 + 0x1p-12).passed);
}

}  // namespace
}  // namespace ksweep::scenarios
