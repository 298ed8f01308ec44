#pragma once

#include <exception>

#include "harness/device/device.h"
#include "harness/protocol/messages.h"

namespace ksweep {

/// What an exception means for the case and for this worker. `device` is null before Hello.
protocol::Failure classify(const std::exception_ptr& thrown, Device* device);

}  // namespace ksweep
