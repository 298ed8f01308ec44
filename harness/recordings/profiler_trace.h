#pragma once

#include <functional>
#include <span>

#include "harness/recordings/call_list.h"

namespace ksweep {

inline constexpr const char* cut_short =
    "it is truncated: it ends before its JSON does. Copy it again, or export it again";

/// Fills the start of the buffer with the next bytes, and returns how many; none at the end.
using ReadBytes = std::function<std::size_t(std::span<char>)>;

/// The outermost operators of a trace of PyTorch's profiler, which is never held whole. Throws
/// InputError.
CallList parse_profiler_trace(const ReadBytes& read);

}  // namespace ksweep
