#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

/// Where the things that ksweep ships and needs are. A wheel's launcher names its Python and its
/// torch in KSWEEP_PYTHON and KSWEEP_TORCH; otherwise they are those of the build.
namespace ksweep {

using Command = std::vector<std::string>;

/// The directory above bin/ksweep. All that ksweep ships lies under it.
std::filesystem::path prefix();
std::filesystem::path keeper_program();
std::string own_python();
/// What starts this same ksweep, from any shell.
Command own_command();

/// The words of a file that the build wrote in lib/ksweep, one a line, with today's path of torch.
Command recorded_command(const std::string& name);

/// Throws MachineError, with the way to rebuild, if PyTorch has changed since the build.
void require_own_torch();

Command cpp_worker();
/// An empty `interpreter` means ksweep's own.
Command python_worker(const std::string& interpreter);

Command with_variables(Command command, const std::map<std::string, std::string>& variables);

}  // namespace ksweep
