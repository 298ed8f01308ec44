#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

/// Where the things that ksweep ships and needs are. A wheel's launcher names its Python in
/// KSWEEP_PYTHON; otherwise it is that of the build.
namespace ksweep {

using Command = std::vector<std::string>;

/// The directory above bin/ksweep. All that ksweep ships lies under it.
std::filesystem::path prefix();
/// A folder of ~/.cache/ksweep, or of its place under XDG_CACHE_HOME.
std::filesystem::path cache_directory(const std::string& name);
/// A wheel ships the sources of the scenario library, and not the library.
bool in_a_wheel();
std::string own_python();
/// What starts this same ksweep, from any shell.
Command own_command();

/// The Python whose PyTorch the scenario library is built for.
std::string python_of_library();

/// With `for_python`, it first imports all that a backward pass in Python would import.
Command worker_in(const std::string& interpreter, bool for_python);

Command with_variables(Command command, const std::map<std::string, std::string>& variables);

}  // namespace ksweep
