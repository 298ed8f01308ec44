// NVTX and CUPTI come with the CUDA Toolkit. A build without it has no tool to report to.

#include "profiling/cupti/tracer.h"
#include "profiling/cupti/version.h"
#include "profiling/nvtx/range.h"

namespace ksweep::profiling {

Range::Range(std::string_view /*name*/) {}

void Range::end() noexcept { id_ = 0; }

Trace trace_gpu(const std::function<void()>& /*work*/) {
  return {.status = Trace::Status::unavailable, .reason = "this build has no CUDA"};
}

std::string cupti_version() { return "none"; }

}  // namespace ksweep::profiling
