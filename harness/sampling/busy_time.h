#pragma once

#include <string>

#include "harness/protocol/messages.h"

namespace ksweep {

/// Turns the reply to a request by Method::cupti into the times for which kernels and copies kept
/// the GPU busy. Those that overlap count once, and the rest of a sample becomes untimed.
///
/// Returns why the samples are invalid, or nothing.
std::string read_busy_times(const protocol::Measure& request, protocol::Timings& timings);

/// Whether its work is on several streams, where one call may overlap the next.
bool uses_several_streams(const profiling::Trace& trace);

}  // namespace ksweep
