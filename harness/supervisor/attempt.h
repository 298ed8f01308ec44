#pragma once

#include "harness/core/record.h"
#include "harness/plan/requests.h"
#include "harness/supervisor/lease.h"

namespace ksweep {

/// The check comes after the timeout's clock has stopped, and gets at most this long.
inline constexpr Nanos check_limit = std::chrono::seconds{10};

/// Prepares, times, checks and releases one case.
Record attempt_case(Lease& lease, const Job& job, const Settings& settings);

/// Prepares a case, calls it once and releases it. False if any of that failed.
bool rehearse_case(Lease& lease, const Job& job, const Settings& settings);

}  // namespace ksweep
