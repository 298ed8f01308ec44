#pragma once

#include <cstdint>
#include <string_view>

namespace ksweep::profiling {

/// An NVTX range in the `ksweep` domain. It is a start/end range, which covers the whole process:
/// a push/pop range would miss backward, which runs on autograd's own thread on a GPU.
class Range {
 public:
  /// Characters that mean something in Nsight's filters become underscores.
  explicit Range(std::string_view name);
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() { end(); }

 private:
  void end() noexcept;
  std::uint64_t id_ = 0;
};

}  // namespace ksweep::profiling
