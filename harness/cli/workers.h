#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "harness/plan/settings.h"
#include "harness/results/results.h"
#include "harness/supervisor/interrupts.h"
#include "harness/supervisor/lease.h"

/// Where the programs that ksweep starts are, and how to greet them.
namespace ksweep::cli {

using Command = std::vector<std::string>;

/// The directory above bin/ksweep. All that ksweep ships lies under it.
std::filesystem::path prefix();
std::filesystem::path keeper_program();
/// The words of a file that the build wrote in lib/ksweep, one a line.
Command recorded_command(const std::string& name);

Command cpp_worker();
/// An empty `interpreter` means the one that ksweep was built with.
Command python_worker(const std::string& interpreter);
Launcher launcher_of(const Command& command, const Interrupts& interrupts);

protocol::Hello make_hello(const protocol::Target& target, const Settings& settings);
/// What the supervisor adds to a worker's provenance.
Provenance own_provenance();

/// For running a case of a run again: on the run's device, unless `device` names another.
Settings settings_of(const Header& header, const std::string& device);
void warn_of_changes(const Header& header, const Case& point, Provenance workers);

}  // namespace ksweep::cli
