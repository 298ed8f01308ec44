#pragma once

#include <functional>
#include <memory>

#include "harness/protocol/messages.h"

namespace ksweep {

struct Response {
  /// Always answers the request. A death or a timeout is a fatal Failure.
  protocol::Reply reply;
  Nanos elapsed{};
};

/// Something that serves requests. Destroying it ends whatever it started.
class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  virtual ~Worker() = default;

  /// May throw Interrupted.
  virtual Response call(const protocol::Request& request, Nanos limit) = 0;
};

using Launcher = std::function<std::unique_ptr<Worker>()>;

}  // namespace ksweep
