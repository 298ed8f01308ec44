#pragma once

#include <optional>
#include <string>

#include "harness/protocol/messages.h"

namespace ksweep {

struct GpuPresence {
  bool installed = false;
  std::optional<std::string> visible_devices;  ///< CUDA_VISIBLE_DEVICES.
};

/// "cpu" or "cuda:N", for "auto", "cuda" or "cuda:N" and the GPUs that a worker found. Throws
/// MachineError rather than use the CPU where the user could expect a GPU.
std::string choose_device(const std::string& wanted, const protocol::Gpus& gpus,
                          const GpuPresence& presence);

/// The cap on the memory of a worker that holds so much: the one `wanted`, or else `spare` more.
/// Throws MachineError if that leaves no room.
std::optional<std::int64_t> choose_memory_limit(std::optional<std::int64_t> wanted,
                                                std::optional<std::int64_t> spare,
                                                std::int64_t held);

}  // namespace ksweep
