#include "harness/device/choice.h"

#include <fmt/format.h>

#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "harness/core/units.h"

namespace ksweep {

std::optional<int> choose_gpu(const std::string& wanted, const CudaSurvey& survey,
                              const GpuPresence& presence) {
  const bool hidden = presence.visible_devices == "" || presence.visible_devices == "-1";
  if (survey.usable == 0) {
    if (wanted == "auto" && (hidden || !presence.installed)) return std::nullopt;
    std::string reason = "this machine has no NVIDIA GPU";
    if (presence.installed && hidden) {
      reason = "CUDA_VISIBLE_DEVICES hides every GPU. Unset it";
    } else if (presence.installed) {
      reason = "this machine has an NVIDIA GPU, but " + survey.obstacle;
    }
    throw MachineError(
        fmt::format("--device {}: {}. To time the CPU, pass --device cpu", wanted, reason));
  }
  const std::int64_t index =
      wanted.starts_with("cuda:") ? parse_integer(wanted.substr(5)).value_or(-1) : 0;
  if (index < 0 || index >= survey.usable) {
    throw MachineError(fmt::format("--device {}: CUDA sees {}; choose an index from 0 to {}",
                                   wanted, counted(survey.usable, "GPU"), survey.usable - 1));
  }
  return static_cast<int>(index);
}

}  // namespace ksweep
