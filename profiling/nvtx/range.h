#pragma once

#include <cstdint>
#include <string>

namespace ksweep::profiling {

/// An NVTX range in the `ksweep` domain. It is a start/end range, which covers the whole process:
/// a push/pop range would miss backward, which runs on autograd's own thread on a GPU.
class Range {
 public:
  /// Characters that mean something in Nsight's filters become underscores.
  explicit Range(std::string name);
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range();

 private:
  std::uint64_t id_ = 0;
};

}  // namespace ksweep::profiling
