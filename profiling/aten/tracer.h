#pragma once

#include <functional>

#include "profiling/trace.h"

namespace ksweep::profiling {

/// The operators that `work` dispatches, nested ones included, from libtorch's RecordFunction.
Trace trace_operators(const std::function<void()>& work);

}  // namespace ksweep::profiling
