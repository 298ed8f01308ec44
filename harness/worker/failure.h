#pragma once

#include <exception>

#include "harness/device/backend.h"
#include "harness/protocol/messages.h"

namespace ksweep {

/// What an exception means for the case and for this worker. `backend` is empty before Hello.
protocol::Failure classify(const std::exception_ptr& thrown, const Backend& backend);

}  // namespace ksweep
