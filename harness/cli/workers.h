#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "harness/cli/installation.h"
#include "harness/plan/settings.h"
#include "harness/results/results.h"
#include "harness/supervisor/interrupts.h"
#include "harness/supervisor/lease.h"

/// How to start and greet workers.
namespace ksweep::cli {

Launcher launcher_of(const Command& command, const Interrupts& interrupts);

protocol::Hello make_hello(const protocol::Target& target, const Settings& settings);
/// What the supervisor adds to a worker's provenance.
Provenance own_provenance();

/// For running a case of a run again: on the run's device, unless `device` names another.
Settings settings_of(const Header& header, const std::string& device);
void warn_of_changes(const Header& header, const Case& point, Provenance workers);

}  // namespace ksweep::cli
