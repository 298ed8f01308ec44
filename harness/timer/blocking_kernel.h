#pragma once

namespace ksweep {

inline constexpr const char* blocking_kernel_name = "ksweep_block";

/// One thread that waits for so many nanoseconds, whatever the GPU's clock rate. It waits for a
/// time and not for a flag, so that no work can deadlock behind it. It is PTX, which the driver
/// compiles, so that it runs on every GPU and building it takes no nvcc.
inline constexpr const char* blocking_kernel_ptx = R"ptx(
.version 6.0
.target sm_50
.address_size 64

.visible .entry ksweep_block(.param .u64 nanoseconds) {
  .reg .u64 %wanted, %start, %passed;
  .reg .pred %early;
  ld.param.u64 %wanted, [nanoseconds];
  mov.u64 %start, %globaltimer;
WAIT:
  mov.u64 %passed, %globaltimer;
  sub.u64 %passed, %passed, %start;
  setp.lt.u64 %early, %passed, %wanted;
  @%early bra WAIT;
  ret;
}
)ptx";

}  // namespace ksweep
