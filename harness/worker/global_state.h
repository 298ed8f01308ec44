#pragma once

#include <string>

namespace ksweep {

/// PyTorch's switches and modes, and the processor's, as bytes that are only good for comparing.
std::string global_state();

}  // namespace ksweep
