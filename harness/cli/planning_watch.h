#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

namespace ksweep::cli {

/// While it lives, a signal ends the program at once, and planning that lasts over a second shows
/// progress. So it must not outlast the start of anything that could be lost.
class PlanningWatch {
 public:
  /// `draws` is how many a fuzzer must make.
  explicit PlanningWatch(std::int64_t draws = 0);

  std::atomic<std::int64_t> drawn = 0;

 private:
  std::jthread thread_;
};

}  // namespace ksweep::cli
