#pragma once

#include <string>

namespace ksweep {

/// Runs one case of a run in this process, without its timeout, and prints the result. The run is
/// not changed. Returns the exit status.
int replay_case(const std::string& plugin, const std::string& directory,
                const std::string& selection);

}  // namespace ksweep
