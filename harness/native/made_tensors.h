#pragma once

#include <ksweep/scenario.h>

namespace ksweep::native {

/// Calls `action`. Returns a tensor over each CPU storage that this thread's operators returned
/// meanwhile, and that is still alive.
Tensors tensors_left_by(const std::function<void()>& action);

}  // namespace ksweep::native
