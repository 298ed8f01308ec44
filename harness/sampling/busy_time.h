#pragma once

#include <string>

#include "harness/protocol/messages.h"

namespace ksweep {

/// Turns the reply to a request by Method::cupti into the times for which kernels and copies kept
/// the GPU busy. Those that overlap count once, and the rest of a sample becomes untimed.
/// `per_call` says that each call lies between marks of its own.
///
/// Returns why the samples are invalid, or nothing.
std::string read_busy_times(const protocol::Measure& request, bool per_call,
                            protocol::Timings& timings);

}  // namespace ksweep
