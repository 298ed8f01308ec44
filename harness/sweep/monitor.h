#pragma once

#include <functional>

#include "profiling/nvml/nvml.h"

namespace ksweep {

/// What can be seen of a GPU from outside its workers.
struct Monitor {
  std::function<std::optional<profiling::Clocks>()> clocks = [] { return std::nullopt; };
  /// The processes on it that are not ours.
  std::function<std::int64_t()> other_processes = [] { return 0; };
};

}  // namespace ksweep
