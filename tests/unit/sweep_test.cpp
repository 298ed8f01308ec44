#include "harness/core/errors.h"
#include "tests/support/expectations.h"
#include "tests/support/fake_workers.h"

namespace ksweep::testing {
namespace {

using enum Outcome;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

FakeWorkers in_turn(const std::vector<Behaviour>& behaviours) {
  return FakeWorkers{
      [behaviours](const Case& point, int) { return behaviours.at(size_of(point) - 1); }};
}

TEST(Sweep, OneFailureDoesNotPoisonTheRest) {
  FakeWorkers workers =
      in_turn({{}, fails(crash), takes(1h), fails(oom), fails(error), {.wrong = true}, {}});
  EXPECT_THAT(outcomes(workers.sweep(line_of(7, {.timeout = 10min}))),
              ElementsAre(ok, crash, timeout, oom, error, wrong, ok));
}

TEST(Sweep, KeepsAWorkerUntilItFailsFatally) {
  FakeWorkers workers = in_turn({fails(error), fails(error), {.wrong = true}, takes(1h), {}, {}});
  workers.sweep(line_of(6));
  EXPECT_EQ(workers.started, 2);
}

TEST(Sweep, IsolationGivesEachCaseAProcess) {
  FakeWorkers workers = in_turn({{}, fails(crash), {}});
  workers.sweep(line_of(3, {.isolate = true}));
  EXPECT_EQ(workers.started, 3);
  EXPECT_EQ(workers.prepared.size(), 3U);
}

TEST(Sweep, DoesNotBlameACaseForAReusedWorker) {
  for (const Outcome outcome : {oom, crash}) {
    FakeWorkers workers{
        [&](const Case&, int earlier) { return earlier > 0 ? fails(outcome) : Behaviour{}; }};
    const std::vector<Record> records = workers.sweep(line_of(2));
    EXPECT_THAT(outcomes(records), ElementsAre(ok, ok));
    EXPECT_THAT(evidence_of(records[1]),
                HasSubstr("after " + to_text(outcome) + " in a reused one"));
  }
}

TEST(Sweep, ConfirmsAFailureOnlyOnce) {
  FakeWorkers workers = in_turn({{}, fails(crash), fails(crash)});
  workers.sweep(line_of(3));
  EXPECT_EQ(workers.prepared.size(), 4U);
}

TEST(Sweep, ACheckThatRunsOutOfRoomLeavesTheCaseUnchecked) {
  const std::vector<Record> records =
      in_turn({{.check_fails = oom}, {.check_fails = timeout}, {.check_fails = crash}, {}})
          .sweep(line_of(4));
  EXPECT_THAT(outcomes(records), ElementsAre(ok, ok, crash, ok));
  EXPECT_FALSE(records[0].checked);
  EXPECT_FALSE(records[1].checked);
  EXPECT_EQ(records[2].stage, "check");
  EXPECT_TRUE(records[3].checked);
}

TEST(Sweep, ARecheckThatFailsLeavesTheCaseWrong) {
  FakeWorkers workers = in_turn(
      {{.recheck_fails = timeout, .wrong = true}, {.recheck_fails = oom, .wrong = true}, {}});
  EXPECT_THAT(outcomes(workers.sweep(line_of(3))), ElementsAre(wrong, wrong, ok));
}

TEST(Sweep, ACrashWhileFreeingACaseIsItsOwn) {
  EXPECT_THAT(outcomes(in_turn({{.release_fails = crash}, {}}).sweep(line_of(2))),
              ElementsAre(crash, ok));
}

TEST(Sweep, RunsOnlyWhatIsUnfinished) {
  FakeWorkers workers = in_turn({{}, {}, {}});
  const Plan plan = line_of(3);
  workers.sweep(plan, {{1, {.point = plan.grid.at(1), .outcome = crash}}});
  EXPECT_THAT(workers.prepared, ElementsAre(plan.grid.at(0), plan.grid.at(2)));
}

TEST(Sweep, EndsWithTheEvidenceIfNoWorkerStarts) {
  FakeWorkers workers = in_turn({{}});
  workers.greet = [](int) { return protocol::Failure{crash, "libcublas.so is missing", true}; };
  EXPECT_THAT(refusal<MachineError>([&] { workers.sweep(line_of(1)); }), HasSubstr("libcublas"));
  EXPECT_EQ(workers.started, 3);
}

TEST(Sweep, StopsIfTheBuildChangesUnderIt) {
  FakeWorkers workers = in_turn({fails(crash), {}});
  workers.greet = [](int n) {
    return protocol::Ready{.provenance = {{"scenario_hash", std::to_string(n)}}};
  };
  EXPECT_THAT(refusal<MachineError>([&] { workers.sweep(line_of(2)); }),
              HasSubstr("scenario_hash was 1, now 2"));
}

TEST(Sweep, ReplacementsAskForTheDeviceThatAutoChose) {
  FakeWorkers workers = in_turn({fails(crash), {}});
  workers.gpus = 1;
  workers.greet = [&](int) {
    workers.gpus = 0;  // It is lost.
    return protocol::Ready{};
  };
  workers.sweep(line_of(2));
  EXPECT_EQ(workers.greetings.at(0).device, "cuda:0");
  EXPECT_EQ(workers.greetings.at(1).device, "cuda:0");
}

}  // namespace
}  // namespace ksweep::testing
