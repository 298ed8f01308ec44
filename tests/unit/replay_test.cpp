// What becomes of a recorded call on its way to a worker.

#include "harness/cases/jobs.h"
#include "harness/core/errors.h"
#include "harness/expression/arguments.h"
#include "harness/expression/overloads.h"
#include "harness/recordings/recording.h"
#include "tests/support/expectations.h"

namespace ksweep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Plan plan_of(const std::string& lines, const std::vector<std::string>& flags = {}) {
  Spec spec{.definition = {.what = "m.ops"}};
  apply_axis_flags(spec, flags);
  spec.recorded = to_cases(parse_call_lines(lines, "m.ops"), spec.axes);
  return {.definition = spec.definition,
          .grid = make_grid(spec, describe_recording(spec.definition))};
}

Job job_of(const std::string& line, const std::vector<std::string>& flags = {}) {
  const Plan plan = plan_of(line, flags);
  return JobMaker{plan}.make(plan.grid.at(0));
}

Call bound(const std::string& line, const std::vector<std::string>& schemas,
           const std::string& device = "cpu", const std::string& recast = "") {
  const Job job =
      job_of(line, recast.empty() ? std::vector<std::string>{} : std::vector{"dtype=" + recast});
  return bind_overload(job.request.call.value(),
                       {schemas, {dtype_names.begin(), dtype_names.end()}},
                       {device, recast.empty() ? "float32" : recast});
}

std::string text_of(const Call& call) {
  return call.name + " " + to_descriptors(call.arguments, "float32");
}

TEST(Replay, NeverReachesAFileOrAnotherLibrary) {
  for (const char* const line :
       {"aten::from_file('x', True, 4)", "aten::from_file.out('x')", "aten::save(randn(1), 'x')",
        "debugprims::load_tensor('x')", "aten::x.aten::mm()"}) {
    const Job job = job_of(line);
    EXPECT_FALSE(job.request.call) << line;
    EXPECT_NE(job.skip_reason, "") << line;
  }
}

TEST(Replay, PicksOperatorsByAnyOfTheirNames) {
  const std::string lines = "aten::mm()\naten::add.Tensor()\naten::add.Scalar()\naten::addmm()";
  const std::map<std::string, std::size_t> counts{
      {"mm", 1}, {"aten.mm.default", 1}, {"aten::add", 2}, {"add.Tensor,addmm", 2}};
  for (const auto& [names, count] : counts)
    EXPECT_EQ(plan_of(lines, {"op=" + names}).grid.size(), count);
  EXPECT_THAT(refusal<InputError>([&] { plan_of(lines, {"op=admm"}); }),
              HasSubstr("did you mean 'addmm'?"));
}

TEST(Replay, TakesAnotherOverloadWhereItsOwnDoesNotFit) {
  const std::vector<std::string> add{
      "aten::add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor",
      "aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor"};
  EXPECT_EQ(text_of(bound("aten::add.Tensor(randn(2), 3)", add)), "aten::add.Scalar randn(2), 3");
  EXPECT_EQ(text_of(bound("aten::add.Gone(3, randn(2))", add)),
            "aten::add.Tensor full(3, dtype=int64), randn(2)");
  EXPECT_EQ(text_of(bound("aten::add(randn(2), randn(2), 2)", add)),
            "aten::add.Tensor randn(2), randn(2), alpha=2");
  EXPECT_EQ(text_of(bound("aten::add(randn(2), randn(2), 1)", add)),
            "aten::add.Tensor randn(2), randn(2)");
}

TEST(Replay, AssumesOnlyWhatLeavesTheShapesAloneAndSaysSo) {
  EXPECT_THAT(bound("aten::gelu(randn(2), None)",
                    {R"(aten::gelu(Tensor self, *, str approximate="none") -> Tensor)"})
                  .assumptions,
              ElementsAre("the file lacks its approximate, for which none is assumed"));
  EXPECT_THAT(refusal<InputError>([] {
                bound("aten::f(randn(2), '?')",
                      {"aten::f(Tensor self, int[2] stride=1) -> Tensor"});
              }),
              HasSubstr("the file lacks its stride"));
}

TEST(Replay, RecastsOnlyFloatingPoint) {
  EXPECT_EQ(text_of(bound(
                "float16 aten::f(randn(2), rand(2, dtype=int32), randn(2, dtype=float64), 5, 4)",
                {"aten::f(Tensor a, Tensor b, Tensor c, ScalarType d, ScalarType e) -> Tensor"},
                "cpu", "float32")),
            "aten::f. randn(2), rand(2, dtype=int32), randn(2), float32, int64");
}

TEST(Replay, KeepsIndicesWithinTheirBounds) {
  const std::string loss = "aten::nll_loss_forward(Tensor self, Tensor target) -> Tensor";
  EXPECT_THAT(text_of(bound("aten::nll_loss_forward(randn(4, 10), randint(-100, 7, 4))", {loss})),
              HasSubstr("randint(0, 7, 4)"));
  EXPECT_THAT(text_of(bound("aten::nll_loss_forward(randn(4, 10), rand(4, dtype=int64))", {loss})),
              HasSubstr("randint(0, 10, 4)"));
  EXPECT_THAT(
      text_of(
          bound("aten::index(randn(2, 3, 4, 5), [rand(2, 3, dtype=bool), None, randint(9, 99, 6)])",
                {"aten::index.Tensor(Tensor self, Tensor?[] indices) -> Tensor"})),
      HasSubstr("None, randint(0, 5, 6)]"));
}

TEST(Replay, KeepsStatisticsInTheDtypeOfTheDevicesKernel) {
  const auto dtype_of_mean = [](const std::string& device) {
    const Call call = bound(
        "aten::native_layer_norm_backward(randn(2, 4), randn(2, 1), randn(4))",
        {"aten::native_layer_norm_backward(Tensor input, Tensor mean, Tensor? weight) -> Tensor"},
        device, "bfloat16");
    return find_tensor(call, {"mean"})->dtype;
  };
  EXPECT_EQ(dtype_of_mean("cpu"), "bfloat16");
  EXPECT_EQ(dtype_of_mean("cuda:0"), "float32");
}

}  // namespace
}  // namespace ksweep::testing
