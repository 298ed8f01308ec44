#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <gmock/gmock.h>

#include "harness/checking/agreement.h"
#include "harness/checking/tolerance.h"
#include "harness/device/cpu/cpu_device.h"
#include "harness/worker/deviation.h"
#include "harness/worker/failure.h"
#include "harness/worker/live_case.h"
#include "harness/worker/tensors.h"
#include "tests/support/check_in_process.h"

namespace ksweep {
namespace {

using enum Agreement::Result;
using ::testing::HasSubstr;

/// Runs `run` on one random vector a few times, and checks it against `reference`.
Verdict judge(const Function& run, const Function& reference, const std::string& pass = "fwd") {
  const Scenario scenario{.prepare = [&](const Params&, Inputs& inputs) {
    return Workload{.run = run, .inputs = {inputs.normal({100})}, .reference = reference};
  }};
  return testing::check_in_process(scenario, {.point = {{"threads", 1}, {"pass", pass}}}, 3);
}

Agreement compare(const at::Tensor& actual, const at::Tensor& expected, at::ScalarType precision,
                  const protocol::StatedTolerance& stated) {
  const tolerance::Limits limits =
      tolerance::limits(tolerance::epsilon(dtype_name(precision)), stated, description(actual));
  return ksweep::judge(description(actual), description(expected), limits,
                       deviation(actual, expected, limits.allowance, tolerance::underflow()));
}

at::Tensor doubled(const Tensors& in) { return in[0].mul(2); }

TEST(Comparison, ScalesWithTheDtypeAndTheAnswer) {
  for (const double size : {1e-20, 1.0, 1e20}) {
    const at::Tensor expected = at::full({10}, size, at::kDouble);
    EXPECT_EQ(compare(expected.mul(1 + 1e-6), expected, at::kFloat, {}).result, agrees);
    EXPECT_EQ(compare(expected.mul(1 + 1e-4), expected, at::kFloat, {}).result, differs);
    EXPECT_EQ(compare(expected.mul(1 + 1e-6), expected, at::kDouble, {}).result, differs);
    EXPECT_EQ(compare(expected.mul(1 + 1e-4), expected, at::kFloat, {.growth = 100}).result,
              agrees);
    EXPECT_EQ(compare(expected.mul(1.007), expected, at::kBFloat16, {}).result, agrees);
    EXPECT_EQ(compare(expected.mul(1.015), expected, at::kBFloat16, {}).result, differs);
    EXPECT_EQ(compare(expected.mul(1.01), expected, at::kHalf, {}).result, differs);
  }
}

TEST(Comparison, FindsOneBadElementAmongMillions) {
  const at::Tensor expected = at::ones({3, 1 << 20}, at::kDouble);
  for (const double bad : {1.001, double{NAN}, double{INFINITY}}) {
    const at::Tensor actual = expected.to(at::kFloat);
    actual[2][77].fill_(bad);
    const Agreement comparison = compare(actual, expected, at::kFloat, {});
    EXPECT_EQ(comparison.result, differs);
    EXPECT_THAT(comparison.detail, HasSubstr("at [2, 77], expected 1"));
  }
}

TEST(Comparison, NeverBroadcastsAndHoldsIntegersExactly) {
  EXPECT_EQ(compare(at::ones({1}), at::ones({4}), at::kFloat, {}).result, differs);
  const at::Tensor large = at::full({2}, std::int64_t{1} << 60, at::kLong);
  EXPECT_EQ(compare(large, large, at::kLong, {}).result, agrees);
  EXPECT_EQ(compare(large.add(1), large, at::kLong, {}).result, differs);
  EXPECT_EQ(compare(at::zeros({2}), at::zeros({2}), at::kFloat, {}).result, agrees);
}

TEST(Comparison, DoesNotVouchWhereItCouldNotFail) {
  const at::Tensor nans = at::full({4}, NAN);
  EXPECT_EQ(compare(nans, nans, at::kFloat, {}).result, undecidable);
  EXPECT_EQ(compare(at::ones({4}), at::ones({4}), at::kFloat, {.growth = 1e6}).result, undecidable);
}

TEST(Check, PassesARightAnswerInEveryPass) {
  for (const char* const pass : {"fwd", "bwd", "fwd_bwd"}) {
    const Verdict verdict =
        judge([](const Tensors& in) { return in[0].add(in[0]); }, doubled, pass);
    EXPECT_TRUE(verdict.checked && verdict.passed) << verdict.detail;
    EXPECT_EQ(verdict.error, 0);
  }
}

TEST(Check, IsNotFooledByAKernelThatOverwritesItsInput) {
  EXPECT_FALSE(judge([](const Tensors& in) { return in[0].zero_(); }, doubled).passed);
  const Verdict verdict = judge([](const Tensors& in) { return in[0].mul_(2); }, doubled);
  EXPECT_TRUE(verdict.passed);
  EXPECT_EQ(verdict.retiming.value().request.renewal, protocol::Renewal::copies);
}

TEST(Check, SeesStateLeftByTimedCalls) {
  const at::Tensor stale = at::zeros({100});
  EXPECT_FALSE(judge([&](const Tensors& in) { return stale.add_(in[0], 2); }, doubled).passed);
}

TEST(Check, GivesAKernelThatIsWrongNowAndThenNoSecondTry) {
  int calls = 0;
  const auto flaky = [&calls](const Tensors& in) { return in[0].mul(++calls == 4 ? 3 : 2); };
  EXPECT_FALSE(judge(flaky, doubled).passed);
}

TEST(Check, DoesNotVouchForAnAnswerThatCoarsensItsOwnDtype) {
  const auto rounded = [](const Tensors& in) { return doubled(in).to(at::kHalf); };
  EXPECT_FALSE(judge(rounded, doubled).checked);
  EXPECT_TRUE(judge(rounded, rounded).checked);
}

TEST(Check, FailsAWrongGradientBehindARightOutput) {
  const auto half_detached = [](const Tensors& in) { return in[0].add(in[0].detach()); };
  EXPECT_TRUE(judge(half_detached, doubled).passed);
  EXPECT_THAT(judge(half_detached, doubled, "bwd").detail, HasSubstr("the gradient of input 0"));
}

TEST(Check, AllowsForAReferenceThatAmplifiesRoundingButNoMore) {
  const auto amplified = [](const Tensors& in) { return in[0].mul(1000).sin(); };
  const Verdict verdict = judge(amplified, amplified);
  EXPECT_TRUE(verdict.checked && verdict.passed) << verdict.detail;
  EXPECT_FALSE(judge([](const Tensors& in) { return in[0].mul(1000.1).sin(); }, amplified).passed);
}

TEST(Check, FailsMissingOutputsAndAdmitsAMissingReference) {
  EXPECT_FALSE(judge([] {}, doubled).passed);
  EXPECT_FALSE(judge(doubled, {}).checked);
}

TEST(Passes, EachRunsOnlyItsOwnWorkAndNoGradientPilesUp) {
  using Counts = std::pair<int, int>;
  for (const auto& [pass, expected] :
       std::map<std::string, Counts>{{"fwd", {5, 0}}, {"bwd", {0, 5}}, {"fwd_bwd", {5, 5}}}) {
    Counts counts;
    at::Tensor input;
    const auto counted = [&counts](const Tensors& in) {
      ++counts.first;
      const at::Tensor output = in[0].sin();
      if (output.requires_grad()) output.register_hook([&](const at::Tensor&) { ++counts.second; });
      return output;
    };
    const Scenario scenario{.prepare = [&](const Params&, Inputs& inputs) {
      input = inputs.normal({4});
      return Workload{.run = counted, .inputs = {input}};
    }};
    const LiveCase live{scenario, {.point = {{"threads", 1}, {"pass", pass}}}, at::kCPU};
    counts = {};
    live.work().loop(5);
    EXPECT_EQ(counts, expected) << pass;
    EXPECT_FALSE(input.grad().defined());
  }
}

TEST(Passes, BackwardReachesWeightsToo) {
  int gradients = 0;
  const Scenario scenario{.prepare = [&](const Params&, Inputs& inputs) {
    const at::Tensor weight = inputs.normal({4}).requires_grad_(true);
    weight.register_hook([&](const at::Tensor&) { ++gradients; });
    return Workload{.run = [weight](const Tensors& in) { return in[0].mul(weight); },
                    .inputs = {inputs.normal({4})}};
  }};
  LiveCase{scenario, {.point = {{"threads", 1}, {"pass", "fwd_bwd"}}}, at::kCPU}.work().loop(3);
  EXPECT_EQ(gradients, 3);
}

TEST(Passes, UntimedWorkComesOnceForEachCall) {
  int resets = 0;
  const Scenario scenario{.prepare = [&](const Params&, Inputs&) {
    return Workload{.run = [] {}, .reset = [&] { ++resets; }};
  }};
  LiveCase{scenario, {.point = {{"threads", 1}}}, at::kCPU}.work().before_call();
  EXPECT_EQ(resets, 1);
}

TEST(Passes, ForwardRecordsNoGraphEvenForWeights) {
  at::Tensor output;
  const Scenario scenario{.prepare = [&](const Params&, Inputs& inputs) {
    return Workload{.run = [&output, weight = inputs.normal({4}).requires_grad_(true)] {
      output = weight.sin();
    }};
  }};
  const c10::AutoGradMode restored{true};
  LiveCase{scenario, {.point = {{"threads", 1}, {"pass", "fwd"}}}, at::kCPU}.work().loop(1);
  EXPECT_FALSE(output.requires_grad());
}

TEST(Failure, KeepsTheKindOfAnExceptionAndAsksTheDevice) {
  const auto thrown = std::make_exception_ptr(c10::OutOfMemoryError{{"f", "f.cpp", 1}, "No room."});
  Backend backend = open_cpu(0);
  const protocol::Failure failure = classify(thrown, backend);
  EXPECT_EQ(failure.outcome, Outcome::oom);
  EXPECT_EQ(failure.evidence, "No room.");
  EXPECT_FALSE(failure.fatal || failure.gpu_memory);

  struct Troubled final : CpuDevice {
    bool is_healthy() noexcept override { return false; }
    std::optional<MemoryLeft> memory_left() noexcept override { return MemoryLeft{1, 2}; }
  };
  backend.device = std::make_unique<Troubled>();
  EXPECT_TRUE(classify(thrown, backend).fatal && classify(thrown, backend).gpu_memory);
}

}  // namespace
}  // namespace ksweep
