#include <gmock/gmock.h>

#include <algorithm>

#include "tests/support/fake_workers.h"

namespace ksweep::testing {
namespace {

using enum Outcome;
using ::testing::ElementsAre;

Settings pruning(Nanos limit = 1s) { return {.timeout = limit, .prune = true}; }

std::ptrdiff_t inferred(const std::vector<Record>& records) {
  return std::ranges::count_if(records,
                               [](const Record& r) { return r.inferred_from.has_value(); });
}

TEST(Prune, InfersLargerCasesAndSaysFromWhich) {
  FakeWorkers workers{[](const Case& point, int) { return takes(size_of(point) < 3 ? 1ms : 1h); }};
  const std::vector<Record> records = workers.sweep(line_of(5, pruning()));
  EXPECT_THAT(outcomes(records), ElementsAre(ok, ok, timeout, timeout, timeout));
  EXPECT_EQ(inferred(records), 2);
  EXPECT_EQ(records[4].inferred_from, records[2].point);
  EXPECT_EQ(inferred(workers.sweep(line_of(5, {.timeout = 1s}))), 0) << "only with --prune";
}

TEST(Prune, NeedsEveryMonotoneAxisToBeAsLargeAndTheRestEqual) {
  const Plan plan{
      .grid = Grid{{{"impl", {1, 2}, false}, {"m", {1, 2, 4}, true}, {"n", {1, 2, 4}, true}}},
      .settings = pruning()};
  const auto runs_out = [](const Case& point) {
    return size_of(point, "impl") == 1 && size_of(point, "m") >= 2 && size_of(point) >= 2;
  };
  FakeWorkers workers{
      [&](const Case& point, int) { return runs_out(point) ? fails(oom) : Behaviour{}; }};
  const std::vector<Record> records = workers.sweep(plan);
  for (const Record& record : records) EXPECT_EQ(record.outcome, runs_out(record.point) ? oom : ok);
  EXPECT_EQ(inferred(records), 3);
}

TEST(Prune, InfersNothingFromFaults) {
  for (const Outcome fault : {crash, error}) {
    FakeWorkers workers{
        [&](const Case& point, int) { return size_of(point) == 2 ? fails(fault) : Behaviour{}; }};
    EXPECT_THAT(outcomes(workers.sweep(line_of(3, pruning()))), ElementsAre(ok, fault, ok));
  }
}

TEST(Prune, InfersNothingUntilACaseOfTheSeriesHasPassed) {
  for (const Outcome start_up : {oom, timeout}) {
    FakeWorkers workers{[&](const Case& point, int) {
      return size_of(point) == 1 ? fails(start_up) : Behaviour{};
    }};
    EXPECT_THAT(outcomes(workers.sweep(line_of(3, pruning()))), ElementsAre(start_up, ok, ok));
  }
}

TEST(Prune, ANewWorkerPaysItsOneOffCostsOutsideTheTimeout) {
  // Case 3 meets a new worker, where 900 ms of loading and its own 200 ms would pass the limit.
  FakeWorkers workers{[](const Case& point, int earlier) {
    if (size_of(point) == 2) return fails(crash);
    Behaviour behaviour = takes(size_of(point) == 1 ? 1ms : 100ms);
    if (earlier == 0) behaviour.first_call_extra = 900ms;
    return behaviour;
  }};
  EXPECT_THAT(outcomes(workers.sweep(line_of(4, pruning()))), ElementsAre(ok, crash, ok, ok));
}

TEST(Prune, InfersNothingWhereCompilingCouldExplainATimeout) {
  FakeWorkers workers{[](const Case& point, int) {
    return Behaviour{.first_call_extra = size_of(point) == 3 ? 1100ms : 800ms};
  }};
  EXPECT_THAT(outcomes(workers.sweep(line_of(4, pruning()))), ElementsAre(ok, ok, timeout, ok));
}

TEST(Prune, ResumesFromEarlierFailuresUnlessTheTimeoutHasGrown) {
  FakeWorkers workers{[](const Case& point, int) { return takes(size_of(point) < 2 ? 1ms : 2s); }};
  const std::vector<Record> first = workers.sweep(line_of(2, pruning()));
  const std::map<std::size_t, Record> finished{{0, first[0]}, {1, first[1]}};
  EXPECT_EQ(inferred(workers.sweep(line_of(3, pruning()), finished)), 1);
  EXPECT_THAT(outcomes(workers.sweep(line_of(3, pruning(1min)), finished)), ElementsAre(ok));
}

}  // namespace
}  // namespace ksweep::testing
