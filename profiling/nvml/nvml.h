#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace ksweep::profiling {

struct Clocks {
  unsigned sm_mhz = 0;
  unsigned memory_mhz = 0;
  /// Held back by power or heat, or under three quarters of its default clock without
  /// having been set to that.
  bool throttled = false;
};

/// Reads one GPU's state through the driver's NVML, loaded at run time. It changes no setting,
/// and needs no CUDA context.
class Nvml {
 public:
  /// NVML ignores CUDA_VISIBLE_DEVICES, so the GPU is named by its UUID. Without one, the machine
  /// must have a single GPU. Throws std::runtime_error with the reason if NVML cannot serve.
  explicit Nvml(const std::string& uuid, const std::string& library = "libnvidia-ml.so.1");

  /// Each is empty if the driver will not say.
  [[nodiscard]] std::string driver_version() const;
  [[nodiscard]] std::optional<Clocks> clocks() const;
  /// Processes with a context on the GPU. Their ids mean nothing in a container.
  [[nodiscard]] std::optional<std::int64_t> processes() const;

 private:
  /// NVML's result, or its code for a function that this driver lacks.
  template <typename... Arguments>
  int call(const char* function, Arguments... arguments) const;

  std::shared_ptr<void> library_;
  std::shared_ptr<void> session_;
  void* device_ = nullptr;
};

}  // namespace ksweep::profiling
