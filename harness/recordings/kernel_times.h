#pragma once

#include <cstdint>
#include <deque>

namespace ksweep {

/// The GPU's work in a profiler's trace, by when the host launched it. A launch and its kernels
/// have the same *correlation*.
class KernelTimes {
 public:
  void add_launch(std::int64_t correlation, std::uint32_t thread, std::int64_t start_ns);
  void add_kernel(std::int64_t correlation, double duration_ns);
  /// Call it once, after the last of those.
  void match();

  [[nodiscard]] std::size_t events() const { return launches_.size() + kernels_.size(); }
  [[nodiscard]] double total_ns() const { return total_ns_; }
  /// What the kernels took that a thread launched from `start_ns` on, and before `end_ns`.
  [[nodiscard]] double launched_ns(std::uint32_t thread, std::int64_t start_ns,
                                   std::int64_t end_ns) const;

 private:
  struct Launch {
    std::int64_t correlation;
    std::int64_t start_ns;
    std::uint32_t thread;
    float kernel_ns = 0;
  };
  struct Kernel {
    std::int64_t correlation;
    double duration_ns;
  };

  std::deque<Launch> launches_;
  std::deque<Kernel> kernels_;
  double total_ns_ = 0;
};

}  // namespace ksweep
