#pragma once

#include "harness/core/json.h"
#include "profiling/trace.h"

namespace ksweep::profiling {

/// More would not fit a message, and make the trace incomplete.
inline constexpr std::size_t max_trace_events = 200'000;

/// Each name is sent once, and each launch, as [grid, block, registers, shared_bytes]. An event is
/// [name, kind, start_ns, duration_ns, lane, bytes, launch].
void to_json(Json& json, Trace trace);
void from_json(const Json& json, Trace& trace);

}  // namespace ksweep::profiling
