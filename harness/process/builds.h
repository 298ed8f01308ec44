#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "harness/process/installation.h"

/// What is compiled for one PyTorch. A checkout builds it with the rest. A wheel builds it when it
/// is first needed, which ksweep/_builds.py does.
namespace ksweep {

enum class BuildPart : std::uint8_t {
  native,  ///< The scenario library, the built-in scenarios and our kernels.
  sdk,     ///< The headers and commands that compile a user's file.
};

struct Build {
  std::filesystem::path directory;  ///< Laid out as the prefix is.
  bool built = false;
  std::string why_unbuildable;  ///< With the remedy. Empty if it can be built.

  /// Those of a file that the build wrote in lib/ksweep.
  [[nodiscard]] Command lines_of(const std::string& name) const;
};

/// It builds nothing.
Build find_build(BuildPart part);
/// Builds it if need be. Throws MachineError if it cannot, or a checkout's PyTorch has changed.
Build require_build(BuildPart part);

/// Where the scenario library is, or will be once it is built.
std::string scenario_library();

}  // namespace ksweep
