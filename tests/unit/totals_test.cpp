// Runs whose cases have calls, in virtual time.

#include <random>

#include "harness/compare/gains.h"
#include "harness/core/text.h"
#include "harness/report/weights.h"
#include "tests/support/expectations.h"
#include "tests/support/fake_workers.h"

namespace ksweep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// The cases take 1, 2 and 4 ms in impl a, and so 90, 8 and 2 ms with their calls.
Plan model(std::int64_t first_calls = 90) {
  const Draws draws{.axis = "case",
                    .columns = {"ms", "calls"},
                    .rows = {{4, 0.5}, {1, first_calls}, {2, 4}},
                    .weighted = true};
  return {.grid = Grid{{{"impl", {"a", "b"}}, {"case", {0, 1, 2}}}, {}, {}, draws},
          .settings = {.budget = 50ms, .compare = "impl", .replicates = 5, .max_replicates = 5}};
}

/// Impl b halves the dearest case, and has this outcome in the cheapest.
Results timed(Outcome cheapest, int seed = 0, double scatter = 0) {
  Results results{.header = {.plan = model()}};
  std::mt19937 engine(seed);
  for (std::int64_t replicate = 0; replicate < 5; ++replicate) {
    const double luck = std::exp(scatter * std::normal_distribution{}(engine));  // Of b's process.
    for (std::size_t index = 0; index < 6; ++index) {
      const double time = std::array{4e6, 1e6, 2e6, 4e6 * luck, 0.5e6 * luck, 2e6 * luck}.at(index);
      results.add(index, {.point = results.grid().at(index),
                          .outcome = index == 3 ? cheapest : Outcome::ok,
                          .timing = Measurement{.median_ns = time, .steady = true},
                          .checked = index != 2,
                          .replicate = replicate});
    }
  }
  results.merge();
  return results;
}

TEST(Totals, RankByCallsTimesTimeAndSayWhatTheyLack) {
  const Results results = timed(Outcome::oom);
  EXPECT_THAT(Totals{results}.ranked(), ElementsAre(1, 4, 2, 5, 0, 3));
  EXPECT_DOUBLE_EQ(Totals{results}.share(results.at(1)), 0.9);
  EXPECT_THAT(Totals{results}.summary().footer,
              ElementsAre("Total for impl=a: 100 ms, for 94.5 calls.",
                          "  Parts of that time have doubts: unchecked (8.0%).",
                          "Total for impl=b: 53.0 ms, for 94 calls.",
                          "  It lacks 1 of 3 cases (33%), with 0.5% of the calls: 1 oom."));
}

TEST(Gain, IsThatOfTheSumAndCountsASkippedCaseAsUnchanged) {
  const compare::Gain gain = compare::over_axis(timed(Outcome::skipped), "impl", {}).gains.at(0);
  EXPECT_NEAR(gain.ratio.value, 0.55, 1e-9);
  EXPECT_EQ(gain.verdict, compare::Verdict::faster);
  EXPECT_THAT(join(describe(gain, "a"), "\n"), HasSubstr("100 ms with a, 55.0 ms with b"));
  EXPECT_THAT(join(describe(gain, "a"), "\n"), HasSubstr("It replaces 98% of the time"));
}

TEST(Gain, IsWithheldFromAnArmThatFails) {
  const compare::Gain gain = compare::over_axis(timed(Outcome::wrong), "impl", {}).gains.at(0);
  EXPECT_TRUE(std::isnan(gain.ratio.value));
  EXPECT_THAT(gain.why_no_ratio, HasSubstr("1 wrong"));
}

TEST(Gain, BetweenRunsNeedsTheSameCalls) {
  const Results before = timed(Outcome::ok);
  Results after = timed(Outcome::ok);
  EXPECT_NEAR(compare::across_runs(before, after, {}).gains.at(0).ratio.value, 1, 1e-9);
  after.header.plan = model(9);
  EXPECT_THAT(compare::across_runs(before, after, {}).gains.at(0).why_no_ratio,
              HasSubstr("differ in their cases or calls"));
}

TEST(Gain, HasAnIntervalThatHoldsTheTruthNineteenTimesInTwenty) {
  int held = 0;
  for (int seed = 0; seed < 400; ++seed) {
    const Ratio ratio =
        compare::over_axis(timed(Outcome::ok, seed, 0.03), "impl", {}).gains.at(0).ratio;
    held += ratio.low < 0.55 && 0.55 < ratio.high ? 1 : 0;
  }
  EXPECT_NEAR(held, 380, 12);
}

TEST(Growth, TakesAnEditedNumberOfCallsForTheSameCase) {
  const Results grown = timed(Outcome::ok).grown_by(model(10));
  EXPECT_EQ(grown.grid().size(), 6);
  EXPECT_EQ(calls_of(grown.grid().expand(grown.grid().at(1))), 10);
  EXPECT_EQ(grown.replicates_of(1).size(), 5);
}

TEST(Growth, LeavesARowThatTheFileNoLongerHasOutOfTheTotals) {
  const Plan whole = model();
  Draws draws = whole.grid.draws();
  draws.rows = {{4, 0.5}, {2, 4}};
  Results grown =
      timed(Outcome::ok)
          .grown_by({.grid = Grid{{{"impl", {"a", "b"}}, {"case", {0, 1}}}, {}, {}, draws},
                     .settings = whole.settings});
  grown.merge();
  EXPECT_THAT(Totals{grown}.summary().footer.at(0), HasSubstr("10.0 ms, for 4.5 calls"));
  EXPECT_NEAR(compare::over_axis(grown, "impl", {}).gains.at(0).ratio.value, 1, 1e-9);
}

}  // namespace
}  // namespace ksweep::testing
