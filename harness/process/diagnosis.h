#pragma once

#include "harness/protocol/messages.h"

namespace ksweep {

/// Reads a worker's `error` for what its words reveal: a lack of memory, or a CUDA error.
protocol::Failure diagnose(protocol::Failure failure);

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
