#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ksweep {

/// The functions over tensors that C++ or CUDA code defines, by their qualified names. Kernels,
/// templates, members, and those that are static or inline are left out.
std::vector<std::string> functions_over_tensors(std::string_view code);

}  // namespace ksweep
