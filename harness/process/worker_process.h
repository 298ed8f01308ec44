#pragma once

#include <functional>
#include <memory>

#include "harness/core/cores.h"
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

/// Starting includes loading libtorch, cuBLAS and cuSOLVER, perhaps from a slow network disk.
inline constexpr Nanos start_limit = std::chrono::minutes{5};

class WorkerProcess;

/// A process that has imported PyTorch and nothing of the user's, and from which workers are
/// forked. It starts when the first worker is wanted.
class ForkServer {
 public:
  /// With `cores`, it and its workers run only on those.
  explicit ForkServer(Command command, Cores cores = {})
      : command_(std::move(command)), cores_(std::move(cores)) {}

  [[nodiscard]] const Command& command() const { return command_; }

  /// A worker in a process of its own, so that nothing it does can harm the sweep. If the server
  /// fails to start, every request to the worker gets that failure.
  std::unique_ptr<Connection> fork();

  /// Later workers come from a new process, with another address layout and hash seed.
  void renew() { process_.reset(); }

 private:
  Command command_;
  Cores cores_;
  std::shared_ptr<WorkerProcess> process_;  ///< Its workers end with it, and so they share it.
};

Launcher launcher_of(std::shared_ptr<ForkServer> server);
Launcher launcher_of(const Command& command);

}  // namespace ksweep
