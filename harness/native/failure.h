#pragma once

#include <stdexcept>

namespace ksweep::native {

/// Keeps the exception that is being handled, for `ksweep_take_failure`. Python's own translation
/// would lose the exception's kind, and cannot pass through the timing library.
void keep_failure() noexcept;

/// Calls `action`, and keeps what it throws.
template <typename Action>
auto guarded(const Action& action) {
  try {
    return action();
  } catch (...) {
    keep_failure();
    throw std::runtime_error("the scenario library has kept a failure");
  }
}

}  // namespace ksweep::native
