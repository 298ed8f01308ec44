#pragma once

#include <chrono>

#include "harness/device/device.h"

namespace ksweep {

class CpuDevice : public Device {
 public:
  explicit CpuDevice(std::string model = {}, std::int64_t cache_bytes = 0)
      : model_(std::move(model)), cache_bytes_(cache_bytes) {}

  [[nodiscard]] std::string name() const override { return "cpu"; }
  [[nodiscard]] std::string method() const override { return "steady_clock"; }
  [[nodiscard]] Provenance facts() const override { return {{"device_name", model_}}; }

  Sample time(const Loop& loop, std::int64_t iterations, Nanos /*hold*/) override {
    const auto start = std::chrono::steady_clock::now();
    loop(iterations);
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    return {.elapsed_ns = took.count(), .host_ns = took.count()};
  }

  // Each line is read and written: a large memset would bypass the cache.
  void flush_cache() override {
    flush_buffer_.resize(static_cast<std::size_t>(2 * cache_bytes_));
    for (std::size_t i = 0; i < flush_buffer_.size(); i += 64) ++flush_buffer_[i];
  }

 private:
  std::string model_;
  std::int64_t cache_bytes_;
  std::vector<unsigned char> flush_buffer_;
};

}  // namespace ksweep
