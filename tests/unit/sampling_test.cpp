#include <gmock/gmock.h>

#include <cmath>

#include "harness/sampling/sampler.h"
#include "harness/sampling/statistics.h"
#include "tests/support/fake_workers.h"

namespace ksweep::testing {
namespace {

Record measure(const Behaviour& behaviour, const Settings& settings = {}) {
  return FakeWorkers{[&](const Case&, int) { return behaviour; }}.sweep(line_of(1, settings)).at(0);
}

TEST(Statistics, InterpolateAsNumPyDoes) {
  const std::vector<double> samples{7, 1, 10, 4, 2, 9, 3, 8, 5, 6};
  EXPECT_DOUBLE_EQ(median(samples), 5.5);
  EXPECT_DOUBLE_EQ(interquartile_range(samples), 4.5);
  EXPECT_TRUE(std::isnan(interquartile_range(std::vector{1.0})));
}

TEST(Statistics, SteadyMeansEnoughCloseAndLevelSamples) {
  std::vector<double> samples(40, 100);
  EXPECT_TRUE(is_steady(samples));
  EXPECT_FALSE(is_steady(std::span{samples}.first(9)));
  samples[7] = 1000;
  EXPECT_TRUE(is_steady(samples)) << "one outlier does not move a median";
  std::fill(samples.end() - 8, samples.end(), 90);
  EXPECT_FALSE(is_steady(samples)) << "the latest samples disagree";
  for (std::size_t i = 0; i < samples.size(); ++i) samples[i] = i % 2 == 0 ? 90 : 110;
  EXPECT_FALSE(is_steady(samples));
}

TEST(Sampling, StoresEverySampleOfAFixedCount) {
  int calls = 0;
  const auto one_to_ten = [&calls](Nanos) { return 100ms * (1 + (calls++ % 10)); };
  const Record record = measure({.call = one_to_ten}, {.samples = 10});
  ASSERT_EQ(record.timing->samples_ns.size(), 10U);
  EXPECT_NEAR(record.timing->median_ns, 550e6, 100);
  EXPECT_FALSE(record.timing->steady);
}

TEST(Sampling, StopsSoonAfter200msOnceSteady) {
  const Record record = measure(takes(300us), {.budget = 10s});
  EXPECT_TRUE(record.timing->settled);
  EXPECT_NEAR(record.timing->median_ns, 300e3, 100);
  EXPECT_THAT(record.wall, ::testing::AllOf(::testing::Ge(200ms), ::testing::Lt(260ms)));
}

TEST(Sampling, AmortisesTheClockOverShortCalls) {
  for (const Nanos budget : {Nanos{1us}, Nanos{5ms}, Nanos{500ms}}) {
    EXPECT_NEAR(measure(takes(2ns), {.budget = budget}).timing->median_ns, 2, 0.01);
  }
}

TEST(Sampling, RecalibratesIfAHiccupCutCalibrationShort) {
  int calls = 0;
  const Record record = measure({.call = [&calls](Nanos) { return ++calls == 2 ? 5ms : 10ns; }});
  EXPECT_NEAR(record.timing->median_ns, 10, 0.01);
}

TEST(Sampling, AWarmUpIsOutlastedOrFlagged) {
  const Behaviour warming{.call = [](Nanos busy) { return busy < 150ms ? 11ms : 8ms; }};
  for (Nanos budget = 10ms; budget <= 1s; budget += 10ms) {
    const Measurement timing = *measure(warming, {.budget = budget}).timing;
    if (timing.settled) {
      EXPECT_NEAR(timing.median_ns, 8e6, 1e3) << budget.count();
    }
  }
  EXPECT_TRUE(measure(warming).timing->settled);
}

/// Each call takes `slow` and gains a byte a nanosecond, until the calls have taken `until`.
Behaviour growing(Nanos slow, Nanos until) {
  return {.call = [=](Nanos busy) { return busy < until ? slow : 1ms; },
          .held_bytes = [=](Nanos busy) { return std::min(busy, until).count(); }};
}

TEST(Sampling, CallsThatGrowTheHeapAreWarmUpHoweverSmallTheBudget) {
  for (int calls = 1; calls <= 12; ++calls) {
    const Behaviour behaviour = growing(11ms, calls * 11ms);
    for (const Nanos budget : {Nanos{1us}, Nanos{2ms}, Nanos{20ms}, Nanos{100ms}, Nanos{500ms}}) {
      EXPECT_NEAR(measure(behaviour, {.budget = budget}).timing->median_ns, 1e6, 100) << calls;
    }
    EXPECT_THAT(measure(behaviour, {.budget = 20ms, .samples = 3}).timing->samples_ns,
                ::testing::Each(::testing::DoubleNear(1e6, 100)))
        << calls;
  }
}

TEST(Sampling, WorkThatNeverStopsGrowingIsTimedAsItIs) {
  const Record quick = measure(growing(11ms, 1h), {.budget = 20ms});
  EXPECT_NEAR(quick.timing->median_ns, 11e6, 100);
  EXPECT_LT(quick.wall, 250ms);
  const Record slow = measure(growing(400ms, 1h), {.timeout = 1s, .budget = 20ms});
  EXPECT_EQ(slow.outcome, Outcome::ok);
  EXPECT_LT(slow.wall, 1s);
}

TEST(Sampling, SeesAStallOfEveryNthCallWhateverN) {
  for (int period = 4; period <= 40; ++period) {
    const auto call = [period, calls = 0](Nanos) mutable {
      return ++calls % period == 0 ? 20ms : 1ms;
    };
    const Record record = measure({.call = call}, {.budget = 1s});
    EXPECT_TRUE(has_stalls(record)) << period;
    EXPECT_NEAR(record.timing->mean_ns / (1e6 + (19e6 / period)), 1, 0.15) << period;
  }
}

TEST(Sampling, BlamesABusyMachineForTheLongSamplesOfSeveralThreads) {
  const auto stalls_with = [](double threads) {
    Sampler sampler{{.budget = 1s, .samples = 100}};
    int taken = 0;
    while (const auto request = sampler.next()) {
      protocol::Timings timings{.thread_cpu_ns = 25e6, .process_cpu_ns = threads * 25e6};
      for (std::int64_t i = 0; i < request->samples; ++i, ++taken) {
        timings.elapsed_ns.push_back(taken % 10 == 9 ? 8e6 : 1e6);
        timings.preempted.push_back(taken % 2 == 0 ? 0.1 : 0);
      }
      timings.host_ns = timings.elapsed_ns;
      sampler.add(*request, timings, request->samples * 1ms);
    }
    return sampler.result().stalls;
  };
  EXPECT_EQ(stalls_with(1), 10);
  EXPECT_EQ(stalls_with(2), 0);
}

TEST(Sampling, TheFirstCallIsNeitherASampleNorPartOfTheBudget) {
  const Measurement timing = *measure({.first_call_extra = 30s}).timing;
  EXPECT_NEAR(timing.first_call_ns, 30.001e9, 1e3);
  EXPECT_TRUE(timing.settled);
  EXPECT_THAT(timing.samples_ns, ::testing::Each(::testing::DoubleNear(1e6, 100)));
}

TEST(Sampling, ASlowCaseGetsOneSampleAndNoSpread) {
  const Record record = measure(takes(20s));
  EXPECT_EQ(record.outcome, Outcome::ok);
  EXPECT_EQ(record.timing->count, 1);
  EXPECT_TRUE(std::isnan(record.timing->spread_ns));
  EXPECT_FALSE(record.timing->settled);
}

TEST(Sampling, AResetCostsSamplesButStaysOutOfTheResult) {
  for (const Nanos reset : {Nanos{2us}, Nanos{8ms}, Nanos{200ms}}) {
    Behaviour behaviour = takes(1us);
    behaviour.reset = reset;
    const Record record = measure(behaviour);
    EXPECT_NEAR(record.timing->median_ns, 1000, 31);
    EXPECT_EQ(record.timing->method, "fake_per_call");
    EXPECT_LT(record.wall, 550ms + (2 * reset));
  }
}

TEST(Sampling, ABudgetPastTheTimeoutDoesNotTimeOutASoundCase) {
  int calls = 0;
  const Behaviour noisy{.call = [&calls](Nanos) { return 10ms * (1 + (calls++ * 7 % 11)); }};
  EXPECT_EQ(measure(noisy, {.timeout = 1s, .budget = 1min}).outcome, Outcome::ok);
}

}  // namespace
}  // namespace ksweep::testing
