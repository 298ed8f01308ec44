#pragma once

#include <cstdint>
#include <string>

namespace ksweep::simulated {

/// What the machine is like, and what is wrong with it. $SIMULATED_GPU overrides these with words
/// such as "gpus=2 sm_mhz=1000".
struct Settings {
  std::int64_t gpus = 1;
  std::int64_t memory_mib = 80 << 10;
  std::int64_t driver = 13000;      ///< The CUDA version that it supports; 0 if there is none.
  std::int64_t context_events = 1;  ///< 0 for a driver without cuCtxWaitEvent.
  std::int64_t kernel_images = 1;   ///< 0 if the build has no code for this GPU.

  std::int64_t launch_ns = 2000;   ///< What a launch costs the host, beside its own code.
  std::int64_t latency_ns = 3000;  ///< From then until an idle GPU begins.
  std::int64_t gap_ns = 1000;      ///< After each kernel or event, but not within a graph.

  std::int64_t sm_mhz = 1500;        ///< Its default clock is 1,500 MHz, and its highest 2,100.
  std::int64_t clock_reasons = 0;    ///< NVML's bits.
  std::int64_t other_processes = 0;  ///< That NVML counts beside the real ones.
  std::int64_t exclusive = 0;        ///< 1 for EXCLUSIVE_PROCESS mode.
  std::int64_t room_for_contexts = 32;

  std::int64_t cupti_rival = 0;   ///< 1 if another tool has subscribed.
  std::int64_t lossy_traces = 0;  ///< So many traces lose the record of their third kernel.

  /// 1 to say, as compute-sanitizer's memcheck would, when bytes past an allocation were written.
  std::int64_t memcheck = 0;

  std::string lost;  ///< GPU n has fallen off the bus once the file with this name and n exists.
};

/// Ends the process if $SIMULATED_GPU has a word that it does not know.
Settings& settings();

}  // namespace ksweep::simulated
