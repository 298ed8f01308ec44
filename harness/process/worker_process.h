#pragma once

#include <functional>
#include <memory>

#include "harness/process/installation.h"
#include "harness/protocol/messages.h"

namespace ksweep {

using protocol::Response;

/// The way to one process that serves requests. Destroying it ends whatever it started.
class Connection {
 public:
  virtual ~Connection() = default;

  /// May throw Interrupted.
  virtual Response call(const protocol::Request& request, Nanos limit) = 0;
};

using Launcher = std::function<std::unique_ptr<Connection>()>;

/// Each call starts a worker in a process of its own, so that nothing it does can harm the sweep.
Launcher launcher_of(const Command& command);

}  // namespace ksweep
