#pragma once

#include "harness/core/json.h"
#include "profiling/trace.h"

namespace ksweep::protocol {

/// More would not fit a message, and make the trace incomplete.
inline constexpr std::size_t max_trace_events = 200'000;

/// Each name is sent once, and each launch, as [grid, block, registers, shared_bytes]. An event is
/// [name, kind, start_ns, duration_ns, lane, bytes, launch].
Json encode_trace(profiling::Trace trace);
profiling::Trace decode_trace(const Json& json);

}  // namespace ksweep::protocol
