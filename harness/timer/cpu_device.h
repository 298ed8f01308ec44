#pragma once

#include "harness/timer/device.h"

namespace ksweep {

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(std::int64_t cache_bytes) : cache_bytes_(cache_bytes) {}

  [[nodiscard]] std::string method() const override { return "steady_clock"; }

  Sample time(const Loop& loop, std::int64_t iterations, Nanos /*hold*/) override {
    const Clock::time_point start = Clock::now();
    loop(iterations);
    const double took_ns = nanoseconds_since(start);
    return {.elapsed_ns = took_ns, .host_ns = took_ns};
  }

  // Each line is read and written: a large memset would bypass the cache.
  void flush_cache() override {
    flush_buffer_.resize(static_cast<std::size_t>(2 * cache_bytes_));
    for (std::size_t i = 0; i < flush_buffer_.size(); i += 64) ++flush_buffer_[i];
  }

 private:
  std::int64_t cache_bytes_;
  std::vector<unsigned char> flush_buffer_;
};

}  // namespace ksweep
