#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "harness/core/cores.h"

namespace ksweep {

/// What Linux says about this machine and this process.
class Host {
 public:
  /// `root` holds proc/, sys/ and dev/.
  explicit Host(std::filesystem::path root = "/") : root_(std::move(root)) {}

  [[nodiscard]] std::string cpu_model() const;
  /// One of these for each physical core that they are on.
  [[nodiscard]] Cores physical_cores(const Cores& logical) const;
  /// The size of the largest of the first CPU's caches; 32 MiB if Linux does not say.
  [[nodiscard]] std::int64_t cache_bytes() const;
  /// The least of the machine's available memory and the room under every enclosing cgroup.
  [[nodiscard]] std::optional<std::int64_t> available_bytes() const;
  /// What this process holds of the memory that RLIMIT_DATA counts.
  [[nodiscard]] std::int64_t data_bytes() const;
  /// Processes that the OOM killer has ended, in our cgroup if it counts them.
  [[nodiscard]] std::int64_t oom_kills() const;
  /// An NVIDIA GPU is installed, whether or not a driver works.
  [[nodiscard]] bool has_nvidia_gpu() const;

 private:
  std::filesystem::path root_;
};

}  // namespace ksweep
