#pragma once

#include <filesystem>

#include "harness/process/interrupts.h"

namespace ksweep {

/// The plugin for a .cpp or .cu file, compiled unless the cache has one from the same sources,
/// headers and flags. The compiler's output goes to stderr as it is.
std::filesystem::path compile_plugin(const std::filesystem::path& source,
                                     const Interrupts& interrupts);

}  // namespace ksweep
