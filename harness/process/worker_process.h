#pragma once

#include "harness/process/connection.h"
#include "harness/process/installation.h"

namespace ksweep {

/// Each call starts a worker in a process of its own, so that nothing it does can harm the sweep.
Launcher launcher_of(const Command& command);

}  // namespace ksweep
