#pragma once

#include <memory>

#include "harness/protocol/messages.h"

namespace ksweep {

/// Carries out requests. It decides nothing, and never throws.
class Service {
 public:
  Service();
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  ~Service();

  protocol::Reply handle(const protocol::Request& request);

 private:
  class Handlers;  // Keeps PyTorch's headers out of this one.
  std::unique_ptr<Handlers> handlers_;
};

}  // namespace ksweep
