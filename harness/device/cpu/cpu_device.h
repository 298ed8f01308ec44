#pragma once

#include <chrono>

#include "harness/device/device.h"

namespace ksweep {

class CpuDevice : public Device {
 public:
  explicit CpuDevice(std::string model = {}) : model_(std::move(model)) {}

  [[nodiscard]] std::string name() const override { return "cpu"; }
  [[nodiscard]] std::string method() const override { return "steady_clock"; }
  /// A thousand times what two readings of the clock cost.
  [[nodiscard]] Nanos shortest_sample() const override { return std::chrono::microseconds{50}; }
  [[nodiscard]] Provenance facts() const override { return {{"device_name", model_}}; }

  Sample time(const Loop& loop, std::int64_t iterations) override {
    const auto start = std::chrono::steady_clock::now();
    loop(iterations);
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    return {.elapsed_ns = took.count(), .host_ns = took.count()};
  }

  void synchronize() override {}
  bool is_healthy() noexcept override { return true; }
  bool is_nearly_full() noexcept override { return false; }

 private:
  std::string model_;
};

}  // namespace ksweep
