// The supervisor's check of the scenarios in broken_kernels.cpp, through real workers.

#include <gmock/gmock.h>

#include <cmath>

#include "harness/checking/check.h"
#include "harness/core/ranges.h"
#include "harness/loading/catalog.h"
#include "scenarios/descriptions.h"

namespace ksweep {
namespace {

using ::testing::HasSubstr;

Worker& worker_for(const std::string& scenario, const std::string& device = "cpu") {
  static const Definition plugin = locate({.what = prefix() / "tests/broken_kernels.so"});
  static const Launcher launcher = launcher_of(worker_command(plugin, ""));
  static std::map<std::string, Worker> workers;
  WorkerOptions options = worker_options(plugin, {.device = device});
  options.hello.scenario = scenario;
  return workers.try_emplace(scenario + device, launcher, options).first->second;
}

template <typename Reply>
Reply answered(const Response& response) {
  if (const auto* const failure = std::get_if<protocol::Failure>(&response.reply))
    throw std::runtime_error(failure->evidence);
  return std::get<Reply>(response.reply);
}

/// Prepares the case, and times so many calls.
protocol::Prepared start(Worker& worker, protocol::Prepare& request, std::int64_t calls) {
  request.point.emplace_back("threads", 1);
  auto prepared = answered<protocol::Prepared>(worker.prepare(request, start_limit));
  answered<protocol::Timings>(worker.call(protocol::Measure{.iterations = calls}, start_limit));
  return prepared;
}

Verdict judge(const std::string& scenario, protocol::Prepare request, std::int64_t calls = 0) {
  Worker& worker = worker_for(scenario);
  const protocol::Prepared prepared = start(worker, request, calls);
  const auto result = check_case(request, prepared.checks, std::bind_front(&Worker::call, &worker),
                                 {.limit = start_limit});
  if (const auto* const failure = std::get_if<protocol::Failure>(&result))
    throw std::runtime_error(failure->evidence);
  return std::get<Verdict>(result);
}

Case shape(std::int64_t b, std::int64_t d, std::int64_t r, const std::string& dtype = "float32") {
  return {{"pass", "fwd_bwd"}, {"dtype", dtype}, {"b", b}, {"d", d}, {"r", r}};
}

Verdict judge_fault(const std::string& fault, const Case& point, bool gives_tau = true) {
  return judge("broken", {.point = joined(point, {{"fault", fault}, {"tau", gives_tau}})});
}

TEST(HouseholderScenario, NoBrokenKernelPasses) {
  for (const Case& point :
       {shape(3, 5, 2), shape(2, 96, 96), shape(130, 1024, 4), shape(2, 40, 33, "float64")}) {
    EXPECT_TRUE(judge_fault("none", point).passed);
    for (const char* const fault :
         {"the identity, which is orthonormal", "the wrong sign", "a dropped reflector",
          "half precision", "one NaN", "one zeroed element", "no gradient by tau",
          "one wrong element of the gradient", "the wrong shape"})
      EXPECT_FALSE(judge_fault(fault, point).passed) << fault << " at " << to_text(point);
  }
}

TEST(HouseholderScenario, WithoutTauWantsTheGradientThroughItButNoneOnTheDiagonal) {
  const auto passes = [](const char* fault) {
    return judge_fault(fault, shape(3, 20, 5), /*gives_tau=*/false).passed;
  };
  EXPECT_TRUE(passes("none"));
  EXPECT_FALSE(passes("a constant tau"));
  EXPECT_FALSE(passes("a gradient on the diagonal"));
}

TEST(HouseholderScenario, AccusesNoRightKernelWhateverTheSeed) {
  const auto scenario = scenarios::describe_householder<ScenarioInfo>();
  for (Case point :
       {shape(512, 1, 1), shape(512, 2, 1), shape(512, 2, 2), shape(1, 2, 2), shape(128, 4, 4),
        shape(1, 3, 2, "float64"), shape(4, 50, 50), shape(4, 100, 2, "float64")}) {
    point.emplace_back("impl", "");
    for (const std::string& impl : scenario.axes.at(0).choices) {
      point.back().second = impl;
      for (std::int64_t seed = 0; seed < 10; ++seed) {
        const Verdict verdict = judge("householder", {.point = point, .seed = seed});
        EXPECT_TRUE(verdict.checked && verdict.passed) << to_text(point) << ": " << verdict.detail;
      }
    }
  }
}

TEST(HouseholderScenario, AccusesNoTallFrameWhoseFirstRowsCancel) {
  for (const Case& point : {shape(64, 16384, 4), shape(32, 32768, 4, "float64")})
    EXPECT_EQ(judge_fault("none", point).detail, "");
}

TEST(HouseholderScenario, TimedWorkNeverTouchesTheHost) {
  for (const char* const impl : {"ksweep", "wy", "sequential"}) {
    protocol::Prepare request{.point = joined(shape(2, 50, 40), {{"impl", impl}})};
    EXPECT_NO_THROW(start(worker_for("householder", "meta"), request, 1));
  }
}

Verdict judge_scaled(const char* scenario, const Case& point, double factor,
                     std::int64_t seed = 0) {
  return judge(scenario, {.point = joined(point, {{"factor", factor}}), .seed = seed});
}

TEST(MatrixExpScenario, CanFailEvenInFloat64) {
  EXPECT_TRUE(judge_scaled("exponential", shape(2, 30, 1, "float64"), 1).passed);
  EXPECT_FALSE(judge_scaled("exponential", shape(2, 30, 1, "float64"), 1 + 1e-11).passed);
  EXPECT_FALSE(judge_scaled("exponential", shape(2, 30, 1), 1.001).passed);
}

TEST(MatrixExpScenario, AllowsForThePolynomialThatSmallNormsGet) {
  for (const char* const dtype : {"float32", "float64"}) {
    for (std::int64_t seed = 0; seed < 500; ++seed) {
      const Verdict verdict = judge_scaled("exponential", shape(1, 2, 1, dtype), 1, seed);
      EXPECT_TRUE(verdict.checked && verdict.passed) << seed << ": " << verdict.detail;
    }
  }
}

TEST(Product, AllowsCancellationButNotTf32) {
  for (std::int64_t seed = 0; seed < 200; ++seed)
    EXPECT_TRUE(judge_scaled("product", {{"m", 1}, {"k", 100'000}}, 1, seed).passed) << seed;
  const Case point{{"m", 64}, {"k", 1024}, {"pass", "fwd_bwd"}};
  EXPECT_TRUE(judge_scaled("product", point, 1).passed);
  EXPECT_FALSE(judge_scaled("product", point, 1 + 0x1p-12).passed);
}

Verdict judge_constant(double size, double factor, const char* dtype, double growth = 1) {
  return judge_scaled("constant",
                      {{"rows", 1},
                       {"columns", 10},
                       {"from", 0},
                       {"to", 10},
                       {"size", size},
                       {"growth", growth},
                       {"dtype", dtype}},
                      factor);
}

TEST(Comparison, ScalesWithTheDtypeAndTheAnswer) {
  for (const double size : {1e-20, 1.0, 1e20}) {
    EXPECT_TRUE(judge_constant(size, 1 + 1e-6, "float32").passed);
    EXPECT_FALSE(judge_constant(size, 1 + 1e-4, "float32").passed);
    EXPECT_FALSE(judge_constant(size, 1 + 1e-6, "float64").passed);
    EXPECT_TRUE(judge_constant(size, 1 + 1e-4, "float32", 100).passed);
    EXPECT_TRUE(judge_constant(size, 1.007, "bfloat16").passed);
    EXPECT_FALSE(judge_constant(size, 1.015, "bfloat16").passed);
  }
  EXPECT_FALSE(judge_constant(1, 1.01, "float16").passed);
}

TEST(Comparison, FindsOneBadElementAmongMillions) {
  constexpr std::int64_t place = (2 << 20) + 77;
  const Case point{{"rows", 3},       {"columns", 1 << 20}, {"from", place},
                   {"to", place + 1}, {"size", 1},          {"growth", 1}};
  for (const double bad : {1.001, 1e300})
    EXPECT_THAT(judge_scaled("constant", point, bad).detail, HasSubstr("at [2, 77], expected 1"));
}

TEST(Comparison, HoldsIntegersExactly) {
  EXPECT_TRUE(judge_constant(0x1p50, 1, "int64").passed);
  EXPECT_FALSE(judge_constant(0x1p50, 1 + 0x1p-50, "int64").passed);
}

TEST(Comparison, DoesNotVouchWhereItCouldNotFail) {
  EXPECT_FALSE(judge_constant(1, 1, "float32", 1e6).checked);
}

/// Runs `run` on one random vector a few times, and checks it against `reference`.
Verdict judge_vector(const char* run, const char* reference, const char* pass = "fwd") {
  return judge("vector", {.point = {{"run", run}, {"reference", reference}, {"pass", pass}}}, 3);
}

TEST(Check, PassesARightAnswerInEveryPass) {
  for (const char* const pass : {"fwd", "bwd", "fwd_bwd"}) {
    const Verdict verdict = judge_vector("added", "doubled", pass);
    EXPECT_TRUE(verdict.checked && verdict.passed) << verdict.detail;
    EXPECT_EQ(verdict.error, 0);
  }
}

TEST(Check, IsNotFooledByAKernelThatOverwritesItsInput) {
  EXPECT_FALSE(judge_vector("zeroed in place", "doubled").passed);
  const Verdict verdict = judge_vector("doubled in place", "doubled");
  EXPECT_TRUE(verdict.passed);
  EXPECT_EQ(verdict.retiming.value().request.renewal, protocol::Renewal::copies);
}

TEST(Check, SeesStateLeftByTimedCalls) {
  EXPECT_FALSE(judge_vector("accumulated", "doubled").passed);
}

TEST(Check, GivesAKernelThatIsWrongNowAndThenNoSecondTry) {
  EXPECT_FALSE(judge_vector("wrong at its fourth call", "doubled").passed);
}

TEST(Check, DoesNotVouchForAnAnswerThatCoarsensItsOwnDtype) {
  EXPECT_FALSE(judge_vector("rounded", "doubled").checked);
  EXPECT_TRUE(judge_vector("rounded", "rounded").checked);
}

TEST(Check, FailsAWrongGradientBehindARightOutput) {
  EXPECT_TRUE(judge_vector("half detached", "doubled").passed);
  EXPECT_THAT(judge_vector("half detached", "doubled", "bwd").detail,
              HasSubstr("the gradient of input 0"));
}

TEST(Check, AllowsForAReferenceThatAmplifiesRoundingButNoMore) {
  const Verdict verdict = judge_vector("amplified", "amplified");
  EXPECT_TRUE(verdict.checked && verdict.passed) << verdict.detail;
  EXPECT_FALSE(judge_vector("amplified wrongly", "amplified").passed);
}

TEST(Check, FailsMissingOutputsAndAdmitsAMissingReference) {
  EXPECT_FALSE(judge_vector("void", "doubled").passed);
  EXPECT_FALSE(judge_vector("doubled", "absent").checked);
  EXPECT_THAT([] { judge_vector("undefined", "doubled"); },
              ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("an undefined tensor")));
}

using Counts = std::map<std::string, double>;

/// What five timed calls add to the counts.
Counts counts_of(const char* pass, bool resets) {
  Counts added;
  for (const std::int64_t calls : {0, 5}) {
    Worker& worker = worker_for("counted");
    protocol::Prepare request{.point = {{"pass", pass}, {"resets", resets}}};
    start(worker, request, calls);
    const auto scores = answered<protocol::Scores>(worker.call(protocol::Score{}, start_limit));
    EXPECT_EQ(scores.metrics.at("piled up"), 0);
    for (const auto& [name, count] : scores.metrics) added[name] += calls == 0 ? -count : count;
  }
  std::erase_if(added, [](const auto& entry) { return entry.second == 0; });
  return added;
}

TEST(Passes, EachRunsOnlyItsOwnWorkAndReachesWeights) {
  EXPECT_EQ(counts_of("fwd", false), (Counts{{"forward", 5}}));
  EXPECT_EQ(counts_of("bwd", false), (Counts{{"backward", 5}}));
  EXPECT_EQ(counts_of("fwd_bwd", false), (Counts{{"forward", 5}, {"graphs", 5}, {"backward", 5}}));
}

TEST(Passes, UntimedWorkComesOnceForEachCall) {
  EXPECT_EQ(counts_of("fwd", true), (Counts{{"forward", 5}, {"reset", 5}}));
  EXPECT_EQ(counts_of("bwd", true),
            (Counts{{"forward", 5}, {"graphs", 5}, {"backward", 5}, {"reset", 5}}));
}

}  // namespace
}  // namespace ksweep
