#pragma once

#include <cstdint>
#include <set>
#include <span>

#include "profiling/cupti/api.h"
#include "profiling/trace.h"

namespace ksweep::profiling {

/// Turns buffers of CUPTI's activity records into a trace.
class RecordReader {
 public:
  void read(std::span<std::uint8_t> buffer);
  /// `dropped` is CUPTI's own count. It misses some losses, so launches are also matched with
  /// their kernels.
  [[nodiscard]] Trace finish(std::size_t dropped) &&;

 private:
  void add(const std::uint8_t* record, const cupti::Work& work, Trace::Event event);

  Trace trace_;
  std::set<std::uint32_t> launches_;  ///< Correlation ids.
  std::set<std::uint32_t> executed_;
  bool saw_a_call_ = false;
  bool damaged_ = false;
};

}  // namespace ksweep::profiling
