// What a build links where it finds no headers of NVTX.

#include "profiling/nvtx/range.h"

namespace ksweep::profiling {

Range::Range(std::string_view /*name*/) {}

void Range::end() noexcept { id_ = 0; }

}  // namespace ksweep::profiling
