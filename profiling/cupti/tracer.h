#pragma once

#include <functional>

#include "profiling/trace.h"

namespace ksweep::profiling {

/// The kernels and copies of `work`, from CUPTI's Activity API. `work` must wait for the device
/// before it returns, and is not called if CUPTI is unavailable. CUPTI slows a process for good,
/// so one that has traced must time by no other method.
Trace trace_gpu(const std::function<void()>& work);

}  // namespace ksweep::profiling
