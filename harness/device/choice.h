#pragma once

#include <optional>
#include <string>

namespace ksweep {

struct CudaSurvey {
  int usable = 0;
  std::string obstacle;  ///< Why there is none, with the remedy.
};

struct GpuPresence {
  bool installed = false;
  std::optional<std::string> visible_devices;  ///< CUDA_VISIBLE_DEVICES.
};

/// The index of the GPU to use for "auto", "cuda" or "cuda:N"; empty for the CPU.
/// Throws MachineError rather than use the CPU where the user could expect a GPU.
std::optional<int> choose_gpu(const std::string& wanted, const CudaSurvey& survey,
                              const GpuPresence& presence);

}  // namespace ksweep
