#pragma once

#include <string>

#include "harness/cases/settings.h"
#include "harness/journal/results.h"
#include "harness/process/worker.h"
#include "harness/process/worker_process.h"

/// How to start and greet workers.
namespace ksweep {

WorkerOptions worker_options(const Definition& whole, const Settings& settings,
                             const std::string& environment = "");
/// What the supervisor adds to a worker's provenance.
Provenance own_provenance();

/// For running a case of a run again: on the run's device, unless `device` names another.
Settings settings_of(const Header& header, const std::string& device);
void warn_of_changes(const Header& header, const Case& point, Provenance workers);

}  // namespace ksweep
