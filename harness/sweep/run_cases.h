#pragma once

#include "harness/sweep/attempt.h"

namespace ksweep {

/// The life of a case: prepare, time, check, release. The arms of a comparison go through it
/// together. They share one method, up to `limit`, and take turns in an order that `seed` shuffles.
std::vector<Record> run_cases(const std::vector<Arm>& arms, const Settings& settings,
                              MethodLimit limit = {}, const Monitor& monitor = {},
                              std::uint64_t seed = 0);

/// Prepares a case, calls it once and releases it. False if any of that failed.
bool warm_up_case(Worker& worker, const Job& job, const Settings& settings);

/// The same with the arm's own check after that call, which is its only result.
void check_untimed(const Arm& arm, const Settings& settings);

/// Prepares a case, warms it up, and makes one call for a profiler. A failure of any of that makes
/// the trace unavailable.
profiling::Trace profile_case(Worker& worker, Job job, Nanos limit, bool outside = false);

}  // namespace ksweep
