#include "harness/recordings/kernel_times.h"

#include <algorithm>
#include <utility>

namespace ksweep {

void KernelTimes::add_launch(std::int64_t correlation, std::uint32_t thread,
                             std::int64_t start_ns) {
  launches_.push_back({correlation, start_ns, thread});
}

void KernelTimes::add_kernel(std::int64_t correlation, double duration_ns) {
  kernels_.push_back({correlation, duration_ns});
  total_ns_ += duration_ns;
}

void KernelTimes::match() {
  std::ranges::sort(launches_, {}, &Launch::correlation);
  for (const Kernel& kernel : std::exchange(kernels_, {})) {
    const auto launch =
        std::ranges::lower_bound(launches_, kernel.correlation, {}, &Launch::correlation);
    if (launch != launches_.end() && launch->correlation == kernel.correlation)
      launch->kernel_ns += static_cast<float>(kernel.duration_ns);
  }
  std::ranges::sort(launches_, {},
                    [](const Launch& one) { return std::pair{one.thread, one.start_ns}; });
}

double KernelTimes::launched_ns(std::uint32_t thread, std::int64_t start_ns,
                                std::int64_t end_ns) const {
  const auto when = [](const Launch& one) { return std::pair{one.thread, one.start_ns}; };
  double sum = 0;
  for (auto launch = std::ranges::lower_bound(launches_, std::pair{thread, start_ns}, {}, when);
       launch != launches_.end() && when(*launch) < std::pair{thread, end_ns}; ++launch)
    sum += launch->kernel_ns;
  return sum;
}

}  // namespace ksweep
