#include "harness/process/device_choice.h"

#include <fmt/format.h>

#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "harness/core/units.h"

namespace ksweep {

std::string choose_device(const std::string& wanted, const protocol::Gpus& gpus,
                          const GpuPresence& presence) {
  const bool hidden = presence.visible_devices == "" || presence.visible_devices == "-1";
  if (gpus.usable == 0) {
    if (wanted == "auto" && (hidden || !presence.installed)) return "cpu";
    std::string reason = "this machine has no NVIDIA GPU";
    if (presence.installed && hidden) {
      reason = "CUDA_VISIBLE_DEVICES hides every GPU. Unset it";
    } else if (presence.installed) {
      reason = "this machine has an NVIDIA GPU, but " + gpus.why_none;
    }
    throw MachineError("--device {}: {}. To time the CPU, pass --device cpu", wanted, reason);
  }
  const std::int64_t index =
      wanted.starts_with("cuda:") ? parse_integer(wanted.substr(5)).value_or(-1) : 0;
  if (index < 0 || index >= gpus.usable) {
    throw MachineError("--device {}: CUDA sees {}; choose an index from 0 to {}", wanted,
                       counted(gpus.usable, "GPU"), gpus.usable - 1);
  }
  return fmt::format("cuda:{}", index);
}

std::optional<std::int64_t> choose_memory_limit(std::optional<std::int64_t> wanted,
                                                std::optional<std::int64_t> spare,
                                                std::int64_t held) {
  constexpr std::int64_t least_room = 32 << 20;
  if (!wanted) return spare ? std::optional{held + std::max(*spare, least_room)} : std::nullopt;
  if (*wanted >= held + least_room) return wanted;
  throw MachineError(
      "--memory-limit {} leaves no room for a case; with PyTorch loaded, give at least {} MiB",
      format_bytes(*wanted), ((held + least_room) >> 20) + 1);
}

}  // namespace ksweep
