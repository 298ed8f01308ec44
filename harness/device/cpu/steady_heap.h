#pragma once

#include <malloc.h>

namespace ksweep {

/// glibc raises these thresholds as a process frees large blocks, so a case would be faster after a
/// large one than before it. This starts them where a long-running program leaves them.
inline void steady_the_heap() {
  ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

}  // namespace ksweep
