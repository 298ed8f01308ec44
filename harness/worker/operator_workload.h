#pragma once

#include <ksweep/scenario.h>

#include "harness/protocol/messages.h"

namespace ksweep {

protocol::Overloads list_overloads(const std::string& name);

/// If not, its reference is a formula of ours.
bool has_float64_kernel(const Call& call);

/// Calls one overload through the dispatcher. Its `reference` is the same call, which also returns
/// the results that are numbers, at a cost that must not be timed.
Workload operator_workload(const Call& call, const Params& params);

}  // namespace ksweep
