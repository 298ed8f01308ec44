#pragma once

#include <optional>
#include <string>

#include "harness/protocol/messages.h"

namespace ksweep {

/// What is known of a worker that has gone.
struct Death {
  std::optional<int> wait_status;  ///< Empty if the keeper went too.
  bool oom_killer_acted = false;
  std::string output;  ///< The last that it printed.
};

/// `oom` where there is proof of it, else `crash`.
protocol::Failure classify(const Death& death);

/// A one-line summary, followed by what the worker printed, if anything.
std::string with_output(std::string summary, const std::string& output);

}  // namespace ksweep
