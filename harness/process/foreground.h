#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harness/process/worker_process.h"

namespace ksweep {

/// Turns this process into the worker `command`, so that a debugger or a profiler around it sees
/// the case, with the terminal as its own. `supervise` runs in a child, with no time limits, and
/// what it returns is the worker's exit status. The launcher may be used once.
[[noreturn]] void become_worker(std::vector<std::string> command,
                                const std::function<int(const Launcher&)>& supervise);

}  // namespace ksweep
