#pragma once

#include <functional>

#include "profiling/trace.h"

namespace ksweep::profiling {

/// Finds CUPTI under this file name, and returns the version of its interface, or "none". Call it
/// before `trace_gpu`, and only once the driver is loaded: CUPTI 13.2 overflows its stack without.
std::string load_cupti(const std::string& library);

/// The kernels and copies of `work`, from CUPTI's Activity API. `work` must wait for the device
/// before it returns, and is not called if CUPTI is unavailable. CUPTI slows a process for good,
/// so one that has traced must time by no other method.
Trace trace_gpu(const std::function<void()>& work);

}  // namespace ksweep::profiling
