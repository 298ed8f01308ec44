// The rules of a check, on plain values.

#include <gmock/gmock.h>

#include <cmath>

#include "harness/checking/chance.h"
#include "harness/checking/excuses.h"
#include "harness/checking/limits.h"

namespace ksweep::protocol::checking {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using enum Agreement::Result;
using Role = Description::Role;

constexpr double single = 0x1p-23;
constexpr double bfloat = 0x1p-7;

Description tensor(const char* dtype, const char* name = "output 0", Role role = Role::output) {
  return {.sizes = {1000}, .dtype = dtype, .name = name, .role = role};
}

Description object(const char* type) { return {.text = type, .name = "output 0"}; }

Description member(const char* name) {
  Description part = tensor("float32", name, Role::member);
  part.within = "output 0";
  return part;
}

/// It differs in so many of its 1,000 elements, and rounding changes 10 of the reference's.
Part unequal_in(double elements, const char* dtype = "int64") {
  return {.ours = tensor(dtype),
          .expected = tensor(dtype),
          .deviation = {.worst = 9, .largest_error = 1, .moments = {1000, 1000, elements}},
          .errors = {.unequal = 0.01},
          .agreement = {differs}};
}

Part off_by(double mean) {
  Part part = unequal_in(1000, "float32");
  part.deviation.moments.r_size = 1000 * mean;
  part.deviation.largest = part.deviation.typical = 1;
  return part;
}

TEST(Tolerance, HoldsAnOutputToItsOwnPrecision) {
  const Descriptions mixed{tensor("float32"), tensor("bfloat16")};
  EXPECT_EQ(tolerance::epsilon_of(tensor("float32"), mixed, ""), single);
  EXPECT_EQ(tolerance::epsilon_of(tensor("float64"), mixed, ""), single);
  EXPECT_EQ(tolerance::epsilon_of(tensor("float32"), mixed, "bfloat16"), bfloat);
  EXPECT_EQ(tolerance::epsilon_of(tensor("float32", "", Role::input_gradient), mixed, ""), bfloat);
  EXPECT_EQ(tolerance::epsilon_of(tensor("float32"), {tensor("float4_e2m1fn_x2")}, ""), 0x1p-10);
}

TEST(Tolerance, NudgesEachInputByItsOwnPrecision) {
  const Descriptions mixed{tensor("float32"), tensor("bfloat16")};
  const std::vector<double> nudges = tolerance::nudges(mixed, {tensor("float32")}, "");
  EXPECT_LT(nudges.at(0), 100 * single);
  EXPECT_NEAR(nudges.at(1), bfloat / 2, 100 * single);
  EXPECT_GT(tolerance::nudges(mixed, {tensor("bfloat16")}, "").at(0), bfloat / 2);
}

TEST(Tolerance, TellsASteadyGainFromAFlushedTail) {
  EXPECT_TRUE(tolerance::has_gain({.bias = {0.05, 0}, .gain = 0.05}, 0.01));
  EXPECT_FALSE(tolerance::has_gain({.bias = {0.05, 0}, .gain = 0.05, .gain_noise = 0.02}, 0.01));
  EXPECT_FALSE(tolerance::has_gain({.bias = {0, 0}, .gain = -1}, 0.01));
}

TEST(Parts, AnAnswerOwesThePublicMembersOfAnObjectOfTheSameClass) {
  const Answer expected{{object("a Cache"), member("output 0.keys"), member("output 0._spare")}};
  EXPECT_EQ(pair_parts({{object("a Cache")}}, expected).mismatch.detail,
            "output 0.keys is missing");
  const Pairing partial = pair_parts({{object("a Cache"), member("output 0.keys")}}, expected);
  EXPECT_EQ(partial.mismatch.result, nothing);
  EXPECT_THAT(map_each(partial.unmatched, &Description::name), ElementsAre("output 0._spare"));
  EXPECT_EQ(pair_parts({{object("a Store")}}, expected).unmatched.size(), 2);
}

TEST(Parts, OnlyWhatTheReferenceWritesIsCompared) {
  const Answer ours{
      {tensor("float32", "input 0", Role::input), tensor("float32", "input 1", Role::input)}};
  const Pairing pairing =
      pair_parts(ours, {{ours.parts[1], tensor("float32", "buffer mean", Role::buffer)}});
  ASSERT_EQ(pairing.parts.size(), 1);
  EXPECT_EQ(pairing.parts[0].ours.name, "input 1");
  EXPECT_THAT(map_each(pairing.unmatched, &Description::name), ElementsAre("buffer mean"));
}

TEST(Excuses, IntegersMayTipAsOftenAsTheReferencesDo) {
  EXPECT_TRUE(excuses::are_only_tipped({unequal_in(15)}));
  EXPECT_FALSE(excuses::are_only_tipped({unequal_in(25)}));
  EXPECT_FALSE(excuses::are_only_tipped({unequal_in(15), unequal_in(1, "float32")}));
  EXPECT_FALSE(excuses::are_only_tipped({}));
}

TEST(Excuses, DifferencesThatLeanOneWayAreARule) {
  Part part = unequal_in(100);
  part.deviation.moments.higher = part.deviation.moments.larger = 55;
  EXPECT_THAT(excuses::one_sided_rounding(part), IsEmpty());
  part.deviation.moments.larger = 100;
  EXPECT_THAT(excuses::one_sided_rounding(part), HasSubstr("farther from zero"));
  part.errors.own.moments.unequal = 100;
  EXPECT_THAT(excuses::one_sided_rounding(part), IsEmpty());
}

TEST(Excuses, AUselessAnswerIsNeitherInexactNorAMatterOfPrecision) {
  for (const auto excuse : {excuses::is_merely_inexact, excuses::could_be_precision}) {
    EXPECT_TRUE(excuse({off_by(0.01)}));
    EXPECT_FALSE(excuse({off_by(0.01), off_by(0.5)}));
  }
  EXPECT_TRUE(excuses::is_past_excusing(off_by(0.5)));
  EXPECT_FALSE(excuses::is_past_excusing(off_by(0.01)));
}

TEST(Excuses, NoiseIsSmallOnBothSides) {
  Part part{.rounding = 1e-5,
            .deviation = {.largest_error = 1e-7, .largest = 1e-16},
            .errors = {.movement = 1e-16}};
  EXPECT_TRUE(excuses::is_noise(part, 1));
  part.deviation.largest_error = 1e-2;
  EXPECT_FALSE(excuses::is_noise(part, 1));
}

TEST(Excuses, AGradientVanishesOnlyIfItIsTinyAndUnstable) {
  Part part{.ours = tensor("float32", "", Role::parameter_gradient),
            .rounding = 1e-5,
            .deviation = {.largest_error = 3e-8, .typical = 1e-8, .median_sensitivity = 1e-8}};
  EXPECT_TRUE(excuses::is_vanishing_gradient(part, 1));
  EXPECT_FALSE(excuses::is_vanishing_gradient(part, 1e-4));
  part.deviation.median_sensitivity = 1e-13;
  EXPECT_FALSE(excuses::is_vanishing_gradient(part, 1));
}

TEST(Excuses, AShapeOrAnIndexMayChangeIfTheReferencesDoes) {
  Part part = unequal_in(1);
  EXPECT_FALSE(excuses::by_own_shape(part, part.expected));
  EXPECT_EQ(excuses::by_own_shape(part, {.sizes = {999}}).value_or(Agreement{}).result,
            undecidable);
  part.deviation.selected = true;
  EXPECT_FALSE(excuses::has_unstable_indices(part));
  part.errors.own = part.deviation;
  EXPECT_TRUE(excuses::has_unstable_indices(part));
}

TEST(Excuses, ALongSumMayLoseMoreThanAFewRoundings) {
  EXPECT_TRUE(excuses::could_be_rounding({.relative_error = 5e-4}, single));
  EXPECT_FALSE(excuses::could_be_rounding({.relative_error = 5e-3}, single));
  EXPECT_TRUE(excuses::could_be_rounding({.relative_error = 0.02}, bfloat));
  EXPECT_FALSE(excuses::could_be_rounding({.relative_error = 1e-9}, 0x1p-52));
}

TEST(Excuses, ANarrowReferenceAccusesOnlyAGrossError) {
  const auto off = [](double found, double worst) {
    Part part = off_by(0);
    part.deviation = {.worst = worst, .found = {found, 0}, .expected = {1, 0}, .typical = 1};
    return part;
  };
  EXPECT_TRUE(excuses::could_be_reference({off(1.05, 500), off(2, 1.5)}));
  EXPECT_FALSE(excuses::could_be_reference({off(1.05, 500), off(2, 9)}));
  EXPECT_FALSE(excuses::could_be_reference({off(NAN, INFINITY)}));
  EXPECT_FALSE(excuses::could_be_reference({unequal_in(1)}));
}

TEST(Limits, TheTimeOfACheckFollowsItsCaseUpToTheTimeout) {
  using namespace std::chrono_literals;
  EXPECT_EQ(limits::time_for({}, 1min), 10s);
  EXPECT_EQ(limits::time_for({}, 2s), 2s);
  EXPECT_EQ(limits::time_for({.call_ns = 1e9}, 1min), 1min);
  EXPECT_GT(limits::time_for({.set_up = 9s}, 1h), 1min);
  EXPECT_GT(limits::time_for({.peak_bytes = std::int64_t{12} << 30U}, 1h), 1min);
}

TEST(Limits, AConsumerGpuLeavesFloat64SoonerThanOneForADataCentre) {
  using namespace std::chrono_literals;
  using limits::Way;
  const auto ways = [](const char* capability, limits::WholeRun::End end) {
    return limits::ways_for(limits::precisions_for({tensor("bfloat16")}), {end, 2e8},
                            limits::slowdowns_on({{"compute_capability", capability}}), 15s);
  };
  const Way whole{"float64"};
  EXPECT_THAT(ways("9.0", limits::WholeRun::End::answered), ::testing::Contains(whole));
  EXPECT_THAT(ways("8.9", limits::WholeRun::End::answered),
              ElementsAre(Way{"float64", true}, Way{"float32", true}, Way{"float32"}, Way{""},
                          Way{"", true}));
  EXPECT_THAT(ways("9.0", limits::WholeRun::End::lacked_memory),
              ElementsAre(Way{"float64", true}, Way{"float32", true}, Way{"", true}));
  EXPECT_EQ(ways("9.0", limits::WholeRun::End::raised).at(0), whole);
}

TEST(Limits, OnlyAGpusTensorsWaitInTheHostsMemory) {
  constexpr std::int64_t gib = std::int64_t{1} << 30U;
  const Provenance gpu{{"compute_capability", "8.9"},
                       {"device_memory_bytes", std::to_string(16 * gib)}};
  EXPECT_EQ(limits::shelving_for({.provenance = gpu}, 4 * gib).host_bytes, 3 * gib);
  EXPECT_EQ(limits::shelving_for({.provenance = gpu}, 4 * gib).least_bytes, gib / 8);
  EXPECT_EQ(limits::shelving_for({}, 4 * gib).host_bytes, 0);
}

TEST(Chance, AFigureStandsOutOnlyBeyondTheSamplesOwnScatter) {
  const auto with_mean = [](double mean, double elements = 1e4) {
    return Summary{.elements = elements, .clip = 2, .mean = mean, .root_mean_square = 1};
  };
  const std::vector steady{with_mean(0.499), with_mean(0.501)};
  EXPECT_THAT(how_it_stands_out(with_mean(0.6), steady), HasSubstr("a mean of 0.6, expected 0.5"));
  EXPECT_THAT(how_it_stands_out(with_mean(0.51), steady), IsEmpty());
  EXPECT_THAT(how_it_stands_out(with_mean(0.6), {with_mean(0.45), with_mean(0.55)}), IsEmpty());
  EXPECT_THAT(how_it_stands_out(with_mean(9, 10), steady), IsEmpty());
}

}  // namespace
}  // namespace ksweep::protocol::checking
