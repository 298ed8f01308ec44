// Whole tunings of planted landscapes, in virtual time.

#include <cmath>

#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/expression/distributions.h"
#include "harness/tuning/tables.h"
#include "tests/support/expectations.h"
#include "tests/support/fake_workers.h"

namespace ksweep::testing {
namespace {

using namespace tuning;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Dimension range(const char* name, std::int64_t count) {
  Dimension axis{name};
  for (std::int64_t value = 0; value < count; ++value) axis.values.emplace_back(value);
  return axis;
}

Plan plan_of(const std::vector<Value>& sizes, std::vector<Dimension> over,
             const char* refine = "") {
  const Tuning tuning{.over = map_each(over, &Dimension::name), .refine = refine};
  over.push_back({"n", sizes, true});
  return {.scenario = "fake",
          .grid = Grid{std::move(over)},
          .settings = {.budget = 50ms, .replicates = 5, .tuning = tuning}};
}

double value(const Case& point, const char* axis) {
  return static_cast<double>(size_of(point, axis));
}
Behaviour takes_us(double time) { return takes(Nanos{std::llround(1e3 * time)}); }

/// Each process has its own offset of about 1%, and one moment in five is up to twice as slow.
void add_noise(FakeWorkers& workers, std::uint64_t seed) {
  workers.slowness = [seed](int worker, Nanos now) {
    Random luck{(seed << 32U) + worker};
    Random moment{(seed << 40U) + (now / 30ms)};
    const double offset = 1 + (0.02 * (luck.unit() + luck.unit() + luck.unit() - 1.5));
    return offset * (moment.unit() < 0.2 ? 1 + moment.unit() : 1);
  };
}

std::vector<std::string> winners(const Results& results) {
  const Space space{results.header.plan};
  return map_each(judge(results, space).winners,
                  [&](const auto& one) { return one ? to_text(space.values_of(*one)) : "none"; });
}

std::string printed(const Results& results) {
  return join(map_each(make_tables(results),
                       [](const Table& one) { return render_text(one, Colour::off); }),
              "");
}

/// A bowl whose bottom moves with n, and rises by 4% for the first step.
Behaviour bowl(const Case& point, int /*earlier*/) {
  const double away =
      std::abs(value(point, "x") - (3 * value(point, "n"))) + std::abs(value(point, "y") - 5);
  return takes_us(200 * (1 + (0.04 * away)));
}

TEST(Tuning, FindsTheBestThroughNoiseInAFifthOfASweepsTime) {
  FakeWorkers workers{bowl};
  add_noise(workers, 1);
  workers.tune(plan_of({1, 2, 3}, {range("x", 16), range("y", 16)}));
  EXPECT_THAT(winners(*workers.results), ElementsAre("x=3,y=5", "x=6,y=5", "x=9,y=5"));
  EXPECT_LT(workers.now, 3 * 256 * 50ms / 5);
  EXPECT_TRUE(workers.results->is_complete());

  const std::size_t before = workers.prepared.size();
  workers.tune(workers.results->header.plan);
  EXPECT_EQ(workers.prepared.size(), before);
}

TEST(Tuning, ReportsOnlyTheConfirmationsTime) {
  FakeWorkers workers{
      [](const Case& point, int) { return takes_us(100 + (50 * value(point, "x"))); }};
  workers.slowness = [](int worker, Nanos) { return worker == 1 ? 0.5 : 1; };  // The race's.
  workers.tune(plan_of({1}, {range("x", 3)}));
  EXPECT_NEAR(workers.results->at(0).timing.value().median_ns, 100e3, 100);
  EXPECT_EQ(workers.results->at(0).timing.value().replicates, 5);
}

TEST(Tuning, ClaimsNoGainAmongIdenticalCandidates) {
  int claims = 0;
  for (int seed = 0; seed < 40; ++seed) {
    FakeWorkers workers{[](const Case&, int) { return takes(1ms); }};
    add_noise(workers, seed);
    workers.tune(plan_of({1, 2}, {range("x", 8)}));
    const Space space{workers.results->header.plan};
    const Verdicts verdicts = judge(*workers.results, space);
    claims += verdicts.rules.size() > 1 || mean_gain(verdicts, 0, 0.02) > 1 ? 1 : 0;
  }
  EXPECT_LE(claims, 2);
}

TEST(Tuning, DropsWhatIsWrongCrashesHangsOrLacksTheCheckThatOthersHave) {
  FakeWorkers workers{[](const Case& point, int) {
    Behaviour behaviour = takes_us(10 * std::pow(3, value(point, "impl")));
    behaviour.wrong = size_of(point, "impl") == 0;
    behaviour.has_reference = size_of(point, "impl") != 1;
    if (size_of(point, "impl") == 2) behaviour.first_call_fails = Outcome::crash;
    if (size_of(point, "impl") == 3) behaviour.first_call_fails = Outcome::timeout;
    if (size_of(point, "impl") == 4) behaviour.check_fails = Outcome::timeout;
    return behaviour;
  }};
  workers.tune(plan_of({1}, {range("impl", 7)}));
  EXPECT_THAT(winners(*workers.results), ElementsAre("impl=5"));
  EXPECT_THAT(printed(*workers.results), HasSubstr("the baseline was dropped"));
}

TEST(Tuning, ReplacesAFinalistThatFailsInItsConfirmation) {
  FakeWorkers workers{{}};
  workers.script = [&workers](const Case& point, int) {
    Behaviour behaviour = takes_us(900 - (300 * value(point, "x")));
    behaviour.wrong = size_of(point, "x") == 2 && workers.started > 4;
    return behaviour;
  };
  workers.tune(plan_of({1}, {range("x", 3)}));
  EXPECT_EQ(workers.results->at(2).outcome, Outcome::wrong);
  EXPECT_THAT(winners(*workers.results), ElementsAre("x=1"));
}

TEST(Tuning, FindsACandidateThatIsTheFastestOnlyOnceItIsWarm) {
  FakeWorkers workers{[](const Case& point, int) -> Behaviour {
    if (size_of(point, "x") != 3) return takes(100us);
    return {.call = [](Nanos busy) { return busy < 80ms ? 400us : 50us; }};
  }};
  Plan plan = plan_of({1}, {range("x", 5)});
  plan.settings.budget = 500ms;
  workers.tune(plan);
  EXPECT_THAT(winners(*workers.results), ElementsAre("x=3"));
}

TEST(Tuning, GivesNoWinToACandidateWhoseStallsCostMoreThanItSaves) {
  int calls = 0;
  FakeWorkers workers{[&calls](const Case& point, int) -> Behaviour {
    if (size_of(point, "x") == 0) return takes(1ms);
    return {.call = [&calls](Nanos) { return ++calls % 20 == 0 ? 40'000us : 800us; }};
  }};
  Plan plan = plan_of({1}, {range("x", 2)});
  plan.settings.budget = 500ms;
  workers.tune(plan);
  EXPECT_THAT(winners(*workers.results), ElementsAre("x=0"));
}

TEST(Tuning, SaysThatAScenarioHasNoCheck) {
  FakeWorkers workers{[](const Case& point, int) {
    Behaviour behaviour = takes_us(900 - (300 * value(point, "x")));
    behaviour.has_reference = false;
    return behaviour;
  }};
  workers.tune(plan_of({1}, {range("x", 3)}));
  EXPECT_THAT(winners(*workers.results), ElementsAre("x=2"));
  EXPECT_THAT(printed(*workers.results), HasSubstr("The scenario has no check"));
}

TEST(Tuning, SearchesALargeSpaceInTheTimeGivenFromItsNeighboursWinner) {
  FakeWorkers workers{bowl};
  workers.tune(plan_of({10, 11}, {range("x", 100), range("y", 100)}), 1s);
  EXPECT_THAT(winners(*workers.results), ElementsAre("x=30,y=5", "x=33,y=5"));
  EXPECT_LT(workers.now, 2 * (1s + (5 * 4 * 25ms)));  // With the confirmation.
  std::erase_if(workers.prepared, [](const Case& point) { return size_of(point) == 10; });
  EXPECT_EQ(to_text(workers.prepared.at(1)), "x=30,y=5,n=11");
  EXPECT_GT(workers.results->counts()[Outcome::skipped], 18'000);
}

TEST(Tuning, BracketsACrossoverInTwentySizes) {
  for (const double planted : {40.0, 256.0, 3000.0, 50000.0}) {
    FakeWorkers workers{[planted](const Case& point, int) {
      const double ratio = std::clamp(value(point, "n") / planted, 0.25, 4.0);
      return takes_us(size_of(point, "x") == 0 ? 500 * ratio : 500);
    }};
    add_noise(workers, 3);
    workers.tune(plan_of({1, 65536}, {range("x", 2)}, "n"));
    const Space space{workers.results->header.plan};
    const Verdicts verdicts = judge(*workers.results, space);
    ASSERT_EQ(verdicts.crossovers.size(), 1);
    const Crossover& found = verdicts.crossovers[0];
    EXPECT_LE(verdicts.shapes.size(), 20);
    EXPECT_NEAR(found.at, planted, 0.05 * planted);
    EXPECT_LT(size_along(space, verdicts.shapes[found.below], "n"), planted);
    EXPECT_GT(size_along(space, verdicts.shapes[found.above], "n"), planted);
  }
}

TEST(Tuning, NamesNoBestSingleThatTheRaceContradicts) {
  // x=0 is the baseline, and x=3 wins nowhere but is the best if one must do for both.
  FakeWorkers workers{[](const Case& point, int) {
    const std::int64_t x = size_of(point, "x");
    return takes_us(x == size_of(point) ? 100 : std::array{4000, 900, 900, 200}.at(x));
  }};
  workers.tune(plan_of({1, 2}, {range("x", 4)}));
  Results& results = *workers.results;
  const Space space{results.header.plan};
  EXPECT_EQ(judge(results, space).best_single, space.shapes()[0].candidates[3]);
  // As two shards leave it.
  for (const Shape& shape : space.shapes()) {
    std::erase_if(results.replicates.at(shape.index + shape.candidates[3]),
                  [](const auto& one) { return !one.first.is_first(); });
  }
  EXPECT_EQ(judge(results, space).best_single, std::nullopt);
  EXPECT_THAT(printed(results), HasSubstr("x=3 looked the best in the race"));
}

TEST(Tuning, GivesNoSizeToAWinnerBeyondTheLastAtWhichItRan) {
  for (const bool fails_above : {true, false}) {
    FakeWorkers workers{[fails_above](const Case& point, int) {
      Behaviour behaviour = takes_us(100 + (900 * value(point, "x")));
      behaviour.wrong = size_of(point, "x") == 0 && (size_of(point) > 1000) == fails_above;
      return behaviour;
    }};
    workers.tune(plan_of({10, 100'000}, {range("x", 2)}, "n"));
    const Space space{workers.results->header.plan};
    const Verdicts verdicts = judge(*workers.results, space);
    const Crossover& found = verdicts.crossovers.at(0);
    EXPECT_TRUE(std::isnan(found.at));
    EXPECT_THAT(printed(*workers.results), HasSubstr("x=0 ends as `wrong` at"));
    for (const std::int64_t n : {size_along(space, verdicts.shapes[found.below], "n") + 1,
                                 size_along(space, verdicts.shapes[found.above], "n") - 1})
      EXPECT_EQ(to_text(space.values_of(choose(verdicts.rules, {{"n", n}}))), "x=1");
  }
}

/// x=1 is the faster at n=1, but its replicates scatter too much to show it: they take `low` times
/// and three times its true time in turn.
Results with_scattered_winner(double low) {
  FakeWorkers workers{[](const Case& point, int) {
    return takes_us(size_of(point, "x") == size_of(point) % 2 ? 600 : 900);
  }};
  workers.tune(plan_of({1, 2}, {range("x", 2)}));
  for (auto& [turn, record] : workers.results->replicates.at(
           workers.results->grid().index_of({{"x", 1}, {"n", 1}}).value())) {
    record.timing.value().rounds_ns.clear();
    record.timing.value().median_ns *= turn.replicate % 2 == 0 ? low : 3;
  }
  return *workers.results;
}

TEST(Tuning, DoesNotCallATieThatReadFasterAsGood) {
  EXPECT_THAT(printed(with_scattered_winner(0.75)), HasSubstr("Nothing is shown to beat x=0"));
}

TEST(Tuning, SavesNoRuleByChoosingATieThatReadFarSlower) {
  EXPECT_THAT(winners(with_scattered_winner(0.1)), ElementsAre("x=1", "x=0"));
}

TEST(Rules, GiveATieToTheSimplerTableAndSplitBetweenMeasuredSizes) {
  const std::vector<Example> examples{{{{"n", 1}}, {{1, 0.01}, {2, 0}}},
                                      {{{"n", 4}}, {{1, 0}}},
                                      {{{"n", 16}}, {{1, 0.01}, {3, 0}}},
                                      {{{"n", 64}}, {{4, 0}}}};
  const std::vector<Rule> rules = make_rules(examples, {"n"}, {}, 0.02);
  EXPECT_EQ(rules.size(), 2);
  EXPECT_THAT(
      map_each(std::array{0, 1, 32, 33, 9999}, [&](int n) { return choose(rules, {{"n", n}}); }),
      ElementsAre(1, 1, 1, 4, 4));
}

TEST(Rules, LeaveOutOneThatTheNextWouldAnswerAlike) {
  Random random{7};
  for (int trial = 0; trial < 50; ++trial) {
    std::vector<Example> examples;
    examples.reserve(25);
    for (std::int64_t i = 0; i < 25; ++i)
      examples.push_back({{{"m", i % 5}, {"n", i / 5}}, {{random.between(0, 2), 0}}});
    const std::vector<Rule> rules = make_rules(examples, {"m", "n"}, {}, 0.02);
    for (std::size_t i = 0; i + 1 < rules.size(); ++i) {
      // The last rule takes every shape, and here names no candidate.
      const std::vector<Rule> own{rules[i], {{}, 9}};
      const std::vector<Rule> next{rules[i + 1], {{}, 9}};
      EXPECT_TRUE(std::ranges::any_of(examples, [&](const Example& one) {
        return choose(own, one.sizes) != 9 && choose(next, one.sizes) != rules[i].candidate;
      }));
    }
  }
}

TEST(Rules, GiveEveryMeasuredShapeOneOfItsTiedCandidates) {
  Random random{5};
  for (int trial = 0; trial < 50; ++trial) {
    std::vector<Example> examples;
    examples.reserve(24);
    for (std::int64_t i = 0; i < 24; ++i) {
      examples.push_back({{{"m", 1 << (i % 4)},
                           {"p", i / 4 % 2 == 0 ? 0.0 : 0.5},
                           {"dtype", std::to_string(i / 8)}},
                          {{random.between(0, 3), 0}, {random.between(0, 3), 0.01}}});
    }
    const std::vector<Rule> rules = make_rules(examples, {"m", "p", "dtype"}, {}, 0.02);
    for (const Example& example : examples)
      EXPECT_TRUE(example.regrets.contains(choose(rules, example.sizes)));
  }
}

}  // namespace
}  // namespace ksweep::testing
