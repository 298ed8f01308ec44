#include "harness/cases/plan.h"

#include <random>
#include <set>

#include "harness/cases/scenario_rules.h"
#include "harness/cases/values.h"
#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "tests/support/expectations.h"

namespace ksweep::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string sizes(std::string_view text) {
  return join(to_texts(parse_values(size_axis("n", {1}), {.items = {std::string{text}}})), " ");
}

ScenarioInfo frames() {
  return complete_scenario({.name = "frames",
                            .axes = {choice_axis("impl", {"ours", "theirs"}), size_axis("d", {4}),
                                     size_axis("r", {1, 2})},
                            .constraints = {at_most("r", "d")}});
}

Grid grid_from(const std::string& toml, const std::vector<std::string>& flags = {}) {
  Spec spec = parse_spec("scenario = 'frames'\n" + toml, "s.toml");
  apply_axis_flags(spec, flags);
  return make_grid(spec, frames());
}

TEST(Values, MixListsAndInclusiveRanges) {
  EXPECT_EQ(sizes("7, 96,1..8:x2,8..24:+8"), "7 96 1 2 4 8 16 24");
  EXPECT_EQ(sizes("3..100:x3"), "3 9 27 81");
  EXPECT_EQ(sizes("5..5:x2,1..3"), "5 1 2 3");
}

TEST(Values, InASpecKeepTheirCommasAndTheirSpelling) {
  const auto read = [](const std::vector<std::string>& items) {
    return parse_values({.name = "v"}, AxisText{"v", items, "s.toml:1: "});
  };
  EXPECT_THAT(read({"ij,jk->ik", "ij,kj->ik"}),
              ElementsAre(Value{"ij,jk->ik"}, Value{"ij,kj->ik"}));
  EXPECT_THAT(read({"1, 2..4:x2,a_b"}), ElementsAre(Value{1}, Value{2}, Value{4}, Value{"a_b"}));
  EXPECT_THAT(read({"2.10", "2.1", "2.4"}), ElementsAre(Value{"2.10"}, Value{"2.1"}, Value{"2.4"}));
  EXPECT_THAT(read({"1e-5", "0.50", "64"}), ElementsAre(Value{1e-5}, Value{0.5}, Value{64}));
}

TEST(Values, OfDtypeTakeItsShortNames) {
  EXPECT_THAT(
      parse_values(dtype_axis({"float32", "bfloat16"}), {.items = {"bf16,torch.float32,fp32"}}),
      ElementsAre(Value{"bfloat16"}, Value{"float32"}));
}

TEST(Values, StopAtTheLargestInteger) {
  EXPECT_EQ(sizes("4611686018427387904..9223372036854775807:x2"), "4611686018427387904");
  EXPECT_EQ(sizes("9223372036854775807..9223372036854775807:+1"), "9223372036854775807");
}

TEST(Values, AreRefusedWithTheRuleAndTheRemedy) {
  const std::map<std::string, std::string> faults{{"64..1:x2", "write 1..64:x2"},
                                                  {"", "empty value"},
                                                  {"1,,2", "empty value"},
                                                  {"0", "from 1 up"},
                                                  {"-4..4:+2", "from 1 up"},
                                                  {"2.5", "whole numbers"},
                                                  {"1..8:x1", "never advances"},
                                                  {"1..8:+0", "never advances"},
                                                  {"0..8:x2", "start at 1"},
                                                  {"1..", "not a range"},
                                                  {"1..8:2", "not a range"},
                                                  {"1..9000000000000:+1", "limit of 100,000"},
                                                  {"99999999999999999999", "does not fit"}};
  for (const auto& fault : faults) {
    EXPECT_THAT(refusal<InputError>([&] { sizes(fault.first); }), HasSubstr(fault.second));
  }
}

TEST(Values, OfAnOpenAxisFollowTheirSpelling) {
  const std::vector<Value> values =
      parse_values({.name = "x"}, {.items = {"-1,2.0,1e-3,true,nan,../a"}});
  EXPECT_THAT(values, ElementsAre(Value{-1}, Value{2.0}, Value{1e-3}, Value{true}, Value{"nan"},
                                  Value{"../a"}));
  for (const Value& value : values) EXPECT_EQ(spelled_value(to_text(value)), value);
}

TEST(Units, AreRequiredAndExact) {
  EXPECT_EQ(parse_duration("t", "1.5 s"), 1500ms);
  EXPECT_EQ(parse_duration("t", "10min"), 600s);
  EXPECT_EQ(parse_bytes("m", "2GiB"), std::int64_t{2} << 30);
  EXPECT_EQ(parse_bytes("m", "2gb"), 2'000'000'000);
  for (const char* const text : {"5", "0s", "-1s", "1,5s", "s", "1e400s", "99999999999h"}) {
    EXPECT_THAT(refusal<InputError>([&] { parse_duration("--budget", text); }),
                AllOf(HasSubstr("--budget"), HasSubstr("500ms")));
  }
}

TEST(Spec, KeepsTheOrderOfItsAxesAndPutsDefaultsLast) {
  const Grid grid = grid_from("[axes]\nr = [1, '2..4:x2']\nd = 8");
  EXPECT_THAT(grid.names(), ElementsAre("r", "d", "impl", "threads"));
  EXPECT_EQ(abbreviate(grid.find("r")->values), "1,2,4");
}

TEST(Spec, GivesWayToFlags) {
  const Grid grid = grid_from("[axes]\nr = 1\nd = 8", {"impl=theirs", "r=3"});
  EXPECT_EQ(to_text(grid.at(0)), "r=3,d=8,impl=theirs,threads=1");
}

TEST(Spec, ReadsSettingsThroughABomAndCrlf) {
  const Spec spec = parse_spec(
      "\xEF\xBB\xBFscenario = \"x\"\r\nbudget = \"5ms\"\r\nprune = true\r\nseed = 7", "s");
  EXPECT_EQ(spec.settings.budget, 5ms);
  EXPECT_TRUE(spec.settings.prune);
  EXPECT_EQ(spec.settings.seed, 7);
}

TEST(Spec, FaultsNameTheirLine) {
  const std::map<std::string, std::string> faults{
      {"timout = '1s'", "s.toml:2: unknown key 'timout'; did you mean 'timeout'?"},
      {"memory_limit = '1GiB'", "did you mean 'memory-limit'?"},
      {"timeout = 5", "s.toml:2: timeout '5' must be a number with a unit"},
      {"[axes]\nimp = 'ours'", "s.toml:3: unknown axis 'imp'; did you mean 'impl'?"},
      {"[axes]\nseed = 1", "seed is a setting"},
      {"[axes]\nd = []", "s.toml:3: axis d: '' has an empty value"},
      {"[axes]\nd = 1..4", "s.toml:3: not valid TOML"},
      {"[axes]\nd = [[1]]", "s.toml:3: a value of d must be"},
      {"[[exclude]]\nimpl = 'our'", "s.toml:3: unknown impl 'our'; did you mean 'ours'?"},
      {"[[exclude]]", "matches every case"},
      {"[exclude]\nd = 1", "[[exclude]]"},
      {"[axes]\nd = 1\nr = 2", "every case would be skipped"},
      {"[axes]\nd = '1..2000'\nr = '1..2000'", "past the limit of 1,000,000"}};
  for (const auto& fault : faults) {
    EXPECT_THAT(refusal<InputError>([&] { grid_from(fault.first); }), HasSubstr(fault.second));
  }
}

TEST(Grid, SkipsByConstraintAndByWholeExclusions) {
  const Grid grid = grid_from("[[exclude]]\nimpl = 'theirs'\nd = 2", {"impl=ours,theirs", "d=1,2"});
  std::vector<std::string> live;
  for (const std::size_t index : grid.by_shape()) live.push_back(to_text(grid.at(index)));
  EXPECT_THAT(live, ElementsAre("impl=ours,d=1,r=1,threads=1", "impl=theirs,d=1,r=1,threads=1",
                                "impl=ours,d=2,r=1,threads=1", "impl=ours,d=2,r=2,threads=1"));
}

TEST(Grid, NeverRunsACaseBeforeASmallerOne) {
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  const auto draw = [&] { return std::to_string(1 + (random() % 50)); };
  const Grid grid = grid_from("", {"d=99," + draw() + "," + draw() + "," + draw() + "," + draw(),
                                   "r=" + draw() + "," + draw() + "," + draw() + ",1"});
  std::vector<Case> seen;
  for (const std::size_t index : grid.smallest_first()) {
    const Case point = grid.at(index);
    EXPECT_EQ(grid.index_of(point), index);
    for (const Case& earlier : seen) EXPECT_TRUE(point[0] > earlier[0] || point[1] > earlier[1]);
    seen.push_back(point);
  }
  EXPECT_EQ(seen.size(), grid.by_shape().size());
}

TEST(Selection, MayLeaveOutAxesWithOneValue) {
  const Grid grid = grid_from("", {"d=1,4"});
  EXPECT_EQ(to_text(select_case(grid, "r=2, d=4")), "d=4,impl=ours,r=2,threads=1");
  const auto refused = [&](const char* text) {
    return refusal<InputError>([&] { select_case(grid, text); });
  };
  EXPECT_THAT(refused("d=4"), HasSubstr("must say which r"));
  EXPECT_THAT(refused("d=5,r=1"), HasSubstr("one of 1,4"));
  EXPECT_THAT(refused("d=1,r=2"), HasSubstr("needs r <= d"));
}

TEST(Scenario, DeclarationsAreChecked) {
  const auto refused = [](const ScenarioInfo& info) {
    return refusal<InputError>([&] { complete_scenario(info); });
  };
  EXPECT_THAT(refused({.axes = {size_axis("n", {1}), size_axis("n", {2})}}), HasSubstr("twice"));
  EXPECT_THAT(refused({.axes = {size_axis("n", {0})}}), HasSubstr("not a size"));
  EXPECT_THAT(refused({.axes = {size_axis("time_ms", {1})}}), HasSubstr("name of a result"));
  EXPECT_THAT(refused({.constraints = {at_most("a", "b")}}), HasSubstr("two size axes"));
}

}  // namespace
}  // namespace ksweep::testing
