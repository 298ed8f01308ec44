#pragma once

#include <map>
#include <string>
#include <vector>

namespace ksweep::cli {

/// The flags of each command. Those of ksweep itself are under the empty name.
using Flags = std::map<std::string, std::vector<std::string>>;

/// A script that makes the shell complete commands, flags, the names of `ksweep list` and files.
std::string completion_script(const std::string& shell, const Flags& flags);

}  // namespace ksweep::cli
