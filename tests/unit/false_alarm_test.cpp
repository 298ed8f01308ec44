// This takes hundreds of simulated comparisons, so it runs without the sanitizers. The tests in
// compare_test.cpp run the same code under them.

#include <gtest/gtest.h>

#include <random>

#include "harness/compare/gate.h"
#include "tests/support/fake_workers.h"

namespace ksweep::testing {
namespace {

using compare::Verdict;

Verdict verdict_of(const FakeWorkers& workers) {
  return compare::over_axis(*workers.results, "impl", {}).pairs.at(0).verdict;
}

/// The machine drifts by 10% within a case, and every process has its own offset of about 2%.
FakeWorkers drifting(int seed, double slowdown) {
  FakeWorkers workers{[slowdown](const Case& point, int) {
    return takes(std::chrono::round<Nanos>(1ms * (is_b(point) ? slowdown : 1)));
  }};
  workers.slowness = [seed](int worker, Nanos now) {
    std::seed_seq seeds{seed, worker};
    std::mt19937 engine{seeds};
    return std::normal_distribution{1.0, 0.02}(engine) *
           (1 + (0.1 * std::fmod(static_cast<double>(now.count()) / 130e6, 1)));
  };
  return workers;
}

TEST(Comparing, DriftAndTheLuckOfAProcessRaiseFewAlarmsAndHideNoSlowdown) {
  int alarms = 0;
  for (int seed = 0; seed < 600; ++seed) {
    FakeWorkers workers = drifting(seed, 1);
    Plan plan = two_arms(1);
    plan.settings.budget = 10ms;
    workers.sweep(plan);
    alarms += verdict_of(workers) <= Verdict::slower ? 1 : 0;
  }
  EXPECT_LE(alarms, 600 * 0.05);
  for (int seed = 0; seed < 10; ++seed) {
    FakeWorkers workers = drifting(seed, 1.2);
    workers.sweep(two_arms(1));
    EXPECT_EQ(verdict_of(workers), Verdict::slower);
  }
}

}  // namespace
}  // namespace ksweep::testing
