#include <gmock/gmock.h>

#include "harness/compare/gate.h"
#include "harness/compare/tables.h"
#include "harness/core/cores.h"
#include "harness/core/errors.h"
#include "harness/core/host.h"
#include "harness/report/report.h"
#include "tests/support/expectations.h"
#include "tests/support/fake_workers.h"

namespace ksweep::testing {
namespace {

using compare::Verdict;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<Verdict> verdicts(const compare::Comparison& comparison) {
  std::vector<Verdict> found;
  found.reserve(comparison.pairs.size());
  for (const compare::Pair& pair : comparison.pairs) found.push_back(pair.verdict);
  return found;
}

std::vector<Verdict> verdicts(const FakeWorkers& workers) {
  return verdicts(compare::over_axis(*workers.results, "impl", {}));
}

TEST(Tables, ShowTimesThatAgreeWithTheirRatio) {
  const auto timed = [](double median) {
    return Record{
        .outcome = Outcome::ok,
        .timing = Measurement{.median_ns = median, .count = 20, .spread_ns = 3e4, .steady = true},
        .checked = true};
  };
  const compare::Pair pair{.arm = "b",
                           .before = timed(320e3),
                           .after = timed(290e3),
                           .ratio = {.value = 1.06},
                           .verdict = Verdict::slower};
  EXPECT_THAT(
      make_tables({.baseline = "a", .pairs = {pair}}, compare::Layout{}).at(1).rows.at(0).cells,
      ElementsAre("320 us", "340 us", "1.06x", "slower"));
}

/// One case, which takes so long.
Results run_of(Nanos time) {
  FakeWorkers workers{[time](const Case&, int) { return takes(time); }};
  workers.sweep(line_of(1, {.budget = 300ms}));
  return workers.results.value();
}

TEST(Comparing, ADoubtOfEitherRunIsOneOfTheComparison) {
  const Results plain = run_of(1ms);
  Results interpreted = plain;
  interpreted.header.provenance.insert({{"TRITON_INTERPRET", "1"}, {"packages", "triton 3.6.0"}});
  const auto has_doubt = [](const Results& before, const Results& after) {
    return has_finding(compare::across_runs(before, after, {}).findings, "interpreter");
  };
  EXPECT_TRUE(has_doubt(interpreted, plain));
  EXPECT_TRUE(has_doubt(plain, interpreted));
  EXPECT_FALSE(has_doubt(plain, plain));
}

TEST(Tables, MarkAChangeFromADisturbedTime) {
  const auto change_from = [](void (*disturb)(Measurement&)) {
    Results earlier = run_of(2ms);
    disturb(earlier.records.at(0).timing.value());
    return make_report(run_of(1ms), &earlier).rows.at(0).cells;
  };
  using ::testing::Contains;
  EXPECT_THAT(change_from([](Measurement&) {}), Contains("2.0x faster"));
  EXPECT_THAT(change_from([](Measurement& timing) { timing.throttled_samples = {0}; }),
              Contains("2.0x faster?"));
  EXPECT_THAT(change_from([](Measurement& timing) { timing.other_processes = 1; }),
              Contains("2.0x faster?"));
}

TEST(Comparing, AProcessServesAWholeReplicateAndOnlyTheUndecidedGetMore) {
  FakeWorkers workers{{}};
  workers.script = [&workers](const Case& point, int) {
    const bool erratic = size_of(point) == 2 && is_b(point);
    return takes(erratic ? (workers.started % 4 == 0 ? 700us : 1400us) : 1000us);
  };
  workers.sweep(two_arms(3));
  EXPECT_THAT(verdicts(workers), ElementsAre(Verdict::same, Verdict::undecided, Verdict::same));
  EXPECT_EQ(workers.results->at(0).timing->replicates, 5);
  EXPECT_EQ(workers.results->at(2).timing->replicates, 20);
  EXPECT_EQ(workers.started, 40);
}

TEST(Comparing, NoArmAlwaysGoesFirst) {
  FakeWorkers workers{[](const Case&, int) { return Behaviour{}; }};
  workers.sweep(two_arms(20));
  int b_first = 0;
  for (std::size_t i = 0; i < workers.prepared.size(); i += 2)
    b_first += is_b(workers.prepared[i]) ? 1 : 0;
  EXPECT_NEAR(b_first, 50, 20);
}

TEST(Comparing, ArmsThatDoNotFitTogetherAreTimedAlone) {
  FakeWorkers workers{{}};
  workers.script = [&workers](const Case&, int) {
    return workers.resident > 1 ? fails(Outcome::oom) : Behaviour{};
  };
  workers.sweep(two_arms(1));
  EXPECT_THAT(verdicts(workers), ElementsAre(Verdict::same));
}

TEST(Comparing, AFailureIsNeverRankedNorRunAgain) {
  FakeWorkers workers{[](const Case& point, int) -> Behaviour {
    if (size_of(point) == 1)
      return {.call = takes(is_b(point) ? 1us : 1ms).call, .wrong = is_b(point)};
    return size_of(point) == 2 && is_b(point) ? Behaviour{} : fails(Outcome::error);
  }};
  EXPECT_EQ(workers.sweep(two_arms(3)).size(), 14U);
  const compare::Comparison comparison = compare::over_axis(*workers.results, "impl", {});
  EXPECT_THAT(verdicts(comparison),
              ElementsAre(Verdict::failing, Verdict::no_baseline, Verdict::no_baseline));
  EXPECT_EQ(compare::ratio_text(comparison.pairs[0].ratio), "");
}

TEST(Comparing, GivesNoVerdictOnOneReplicateOrUnlikeArms) {
  FakeWorkers workers{[](const Case& point, int) { return takes(is_b(point) ? 2ms : 1ms); }};
  workers.sweep(two_arms(1, 1));
  EXPECT_THAT(verdicts(workers), ElementsAre(Verdict::unjudged));

  workers.sweep(two_arms(1));
  workers.results->records.at(1).timing->method = "other";
  EXPECT_THAT(verdicts(workers), ElementsAre(Verdict::unjudged));
  EXPECT_THAT(verdicts(compare::over_axis(*workers.results, "impl", {.force = true})),
              ElementsAre(Verdict::slower));
}

TEST(Comparing, TwoRunsMustBeAlikeAndLackNothing) {
  const auto run = [](std::int64_t cases, Nanos time) {
    FakeWorkers workers{[time](const Case&, int) { return takes(time); }};
    workers.sweep(line_of(cases, {.replicates = 3}));
    return *workers.results;
  };
  const Results old = run(2, 2ms);
  Results now = run(1, 1ms);
  const compare::Comparison comparison = compare::across_runs(old, now, {});
  EXPECT_THAT(verdicts(comparison), ElementsAre(Verdict::faster, Verdict::missing));
  EXPECT_THAT(render_text(make_tables(comparison, {}).at(1), Colour::off),
              HasSubstr("2  2.000 ms    absent"));
  EXPECT_EQ(rule_on(comparison, 10).result, compare::Ruling::Result::fails);
  now.header.provenance["device_name"] = "H100";
  EXPECT_THAT(refusal<InputError>([&] { compare::across_runs(old, now, {}); }),
              AllOf(HasSubstr("now H100"), HasSubstr("--force")));
}

TEST(Comparing, PrintsTheDigitsThatTheIntervalJustifies) {
  EXPECT_EQ(compare::ratio_text({1.1034, 1.0812, 1.1251}), "1.10x [1.08, 1.13]");
  EXPECT_EQ(compare::ratio_text({1.1034, 1.1012, 1.1051}), "1.103x [1.101, 1.106]");
  EXPECT_EQ(compare::ratio_text({0.01234, 0.0101, 0.0151}), "0.012x [0.010, 0.016]");
  EXPECT_EQ(compare::ratio_text({123.4, 100.5, 151.2}), "123x [100, 152]");
  EXPECT_EQ(compare::ratio_text({2.3456}), "2.35x");
}

TEST(Pinning, GivesEachJobItsOwnPhysicalCores) {
  const ScratchDirectory root;
  for (int cpu = 0; cpu < 8; ++cpu) {
    root.write(
        "sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
        std::to_string(cpu % 4) + "," + std::to_string((cpu % 4) + 4) + "\n");
  }
  const Cores physical = Host{root.path()}.physical_cores({0, 2, 3, 4, 5, 6});
  EXPECT_THAT(physical, ElementsAre(0, 2, 3, 5));
  EXPECT_THAT(deal_cores(physical, 2, 8, 3), ElementsAre(ElementsAre(3, 5), ElementsAre(0, 2)));
  EXPECT_THAT(deal_cores(physical, 2, 1, 7), ElementsAre(ElementsAre(0), ElementsAre(2)));
}

}  // namespace
}  // namespace ksweep::testing
