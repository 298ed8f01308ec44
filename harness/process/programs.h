#pragma once

#include <optional>

#include "harness/process/launch.h"

/// Other people's programs: compilers, profilers, interpreters.
namespace ksweep {

/// The executable at a path, or for a bare name the first on PATH. Links stay unresolved.
std::optional<std::filesystem::path> find_program(const std::filesystem::path& name);

/// As a POSIX shell would read it back.
std::string shell_text(const Command& command);

struct Running {
  Nanos limit = std::chrono::years{1};
  bool aloud = false;  ///< Its output goes to stderr as it comes.
  bool keeps_all_output = false;
};

struct Finished {
  std::optional<int> status;  ///< As from wait().
  std::string output;         ///< The end of it, unless all was asked for.
};

/// Runs it under a keeper, so that nothing of it outlives ksweep.
Finished run_program(const Command& command, const Running& running = {});

}  // namespace ksweep
