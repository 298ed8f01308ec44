#pragma once

#include <atomic>

#include "harness/core/descriptor.h"

namespace ksweep {

/// From its construction on, SIGINT, SIGTERM and SIGHUP wait to be asked for. So they never cut a
/// write short, and a second Ctrl-C cannot stop results.pth from being saved.
class Interrupts {
 public:
  Interrupts();

  /// Readable when a signal has come.
  [[nodiscard]] int descriptor() const noexcept { return signals_.get(); }
  /// Throws Interrupted if one has, in every thread that asks.
  void check() const;

 private:
  Descriptor signals_;
  mutable std::atomic<int> received_ = 0;
};

}  // namespace ksweep
