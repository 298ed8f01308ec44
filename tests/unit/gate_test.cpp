// What `compare --fail-slower` passes, in virtual time.

#include "harness/compare/gate.h"

#include <gmock/gmock.h>

#include "harness/compare/files.h"
#include "harness/compare/pairs.h"
#include "harness/core/errors.h"
#include "tests/support/expectations.h"
#include "tests/support/fake_workers.h"

namespace ksweep::testing {
namespace {

using Ruled = compare::Ruling::Result;
using ::testing::Contains;
using ::testing::HasSubstr;

Plan race_plan(std::vector<Value> impls, const char* compared) {
  return {.scenario = "fake",
          .grid = Grid{{{"impl", std::move(impls)}}},
          .settings = {.compare = compared, .replicates = 5}};
}

Results timed_race(const Plan& plan, const Behaviour& base, const Behaviour& other) {
  FakeWorkers workers{
      [&](const Case& point, int) { return text_of(point, "impl") == "base" ? base : other; }};
  workers.sweep(plan);
  return workers.results.value();
}

Results race_of(const Behaviour& base, const Behaviour& other) {
  return timed_race(race_plan({"base", "new"}, "impl"), base, other);
}

/// JUnit's report must be red exactly where the gate is.
Ruled gate_on(const compare::Comparison& comparison) {
  const Ruled result = rule_on(comparison, 0.03).result;
  EXPECT_EQ(to_junit(comparison, 0.03).find(R"(failures="0" errors="0")") != std::string::npos,
            result == Ruled::passes);
  return result;
}

Ruled gate_on(const Results& results) { return gate_on(compare::over_axis(results, "impl", {})); }

/// Its median is 0.8 ms, and its mean 2.76 ms.
Behaviour stalling() {
  return {.call = [calls = 0](Nanos) mutable { return ++calls % 20 == 0 ? 40'000us : 800us; }};
}

TEST(Gate, PassesWhatIsAsFastAndWhatHasNoReference) {
  EXPECT_EQ(gate_on(race_of({}, {})), Ruled::passes);
  EXPECT_EQ(gate_on(race_of({.has_reference = false}, {.has_reference = false})), Ruled::passes);
  EXPECT_EQ(gate_on(race_of({}, takes(1100us))), Ruled::fails);
}

TEST(Gate, CannotJudgeACaseWhoseCheckDidNotFinish) {
  for (const Outcome stop : {Outcome::timeout, Outcome::oom}) {
    const Behaviour stopped{.check_fails = stop};
    EXPECT_EQ(gate_on(race_of(stopped, stopped)), Ruled::cannot_judge);
    EXPECT_EQ(gate_on(race_of({}, stopped)), Ruled::cannot_judge);
  }
}

TEST(Gate, CannotJudgeAnArmThatLostItsCheck) {
  EXPECT_EQ(gate_on(race_of({}, {.has_reference = false})), Ruled::cannot_judge);
}

TEST(Gate, FailsAWrongCaseEvenIfTheBaselineIsWrongOrLacksIt) {
  EXPECT_EQ(gate_on(race_of({.wrong = true}, {.wrong = true})), Ruled::fails);
  const Results old = timed_race(race_plan({"base"}, ""), {}, {});
  const auto with_new_case = [&old](const Behaviour& added) {
    return gate_on(
        compare::across_runs(old, timed_race(race_plan({"base", "new"}, ""), {}, added), {}));
  };
  EXPECT_EQ(with_new_case({}), Ruled::passes);
  EXPECT_EQ(with_new_case({.wrong = true}), Ruled::fails);
  EXPECT_EQ(with_new_case(fails(Outcome::crash)), Ruled::fails);
}

TEST(Gate, CannotJudgeARunThatWasCutAfterAnyRecord) {
  FakeWorkers workers{[](const Case&, int) { return Behaviour{}; }};
  // Its replicates scatter so much that the run goes on to its twentieth.
  workers.slowness = [](int worker, Nanos) { return worker % 3 == 0 ? 1.3 : 1; };
  const Plan plan = race_plan({"base", "new"}, "impl");
  const std::vector<Record> records = workers.sweep(plan);
  ASSERT_EQ(records.size(), 40U);
  for (std::size_t kept = 0; kept <= records.size(); ++kept) {
    Results cut{.header = {.plan = plan}};
    for (const Record& record : std::span{records}.first(kept))
      cut.add(plan.grid.index_of(record.point).value(), record);
    cut.merge();
    EXPECT_EQ(gate_on(cut), kept < records.size() ? Ruled::cannot_judge : Ruled::passes) << kept;
  }
}

TEST(Gate, JudgesAKernelThatStallsByItsMean) {
  Plan plan = race_plan({"base", "new"}, "impl");
  plan.settings.budget = 3s;  // For some fifty stalls, so that one more or fewer matters little.
  const Results results = timed_race(plan, {}, stalling());
  const compare::Pair pair = compare::over_axis(results, "impl", {}).pairs.at(0);
  EXPECT_NEAR(pair.after.timing.value().median_ns, 0.8e6, 1e3);
  EXPECT_NEAR(pair.ratio.value, 2.76, 0.2);
  EXPECT_THAT(doubts_of(pair), Contains("stalls"));
  EXPECT_EQ(gate_on(results), Ruled::fails);
}

TEST(Gate, SeesSlowCallsThatAreTooBriefToMakeASampleStall) {
  // The fake gives all calls of a sample one time. Every fourth sample holds a slow call.
  const Behaviour diluted{
      .call = [samples = 0](Nanos) mutable { return ++samples % 4 == 0 ? 110us : 50us; }};
  Plan plan = race_plan({"base", "new"}, "impl");
  plan.settings.budget = 500ms;
  const Results results = timed_race(plan, takes(50us), diluted);
  const compare::Pair pair = compare::over_axis(results, "impl", {}).pairs.at(0);
  EXPECT_FALSE(has_stalls(pair.after));
  EXPECT_TRUE(has_finding(pair.findings, "by mean"));
  EXPECT_NEAR(pair.ratio.value, 1.3, 0.02);
  EXPECT_EQ(gate_on(results), Ruled::fails);
}

TEST(Gate, DoesNotLetTheBaselinesStallsHideASlowerMedian) {
  EXPECT_EQ(gate_on(race_of(stalling(), {})), Ruled::fails);
  EXPECT_EQ(gate_on(race_of(stalling(), takes(500us))), Ruled::passes);
}

TEST(Gate, RefusesTwoRunsOfDifferentWorkers) {
  const Results old = timed_race(race_plan({"base"}, ""), {}, {});
  Results now = old;
  now.header.provenance["called_from"] = "C++";
  EXPECT_THAT(refusal<InputError>([&] { compare::across_runs(old, now, {}); }),
              HasSubstr("Python's cost of a call"));
}

}  // namespace
}  // namespace ksweep::testing
