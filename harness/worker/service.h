#pragma once

#include <functional>

#include "harness/protocol/messages.h"

namespace ksweep {

/// Carries out requests. It decides nothing, and never throws.
using Service = std::function<protocol::Reply(const protocol::Request&)>;
Service make_service();

}  // namespace ksweep
