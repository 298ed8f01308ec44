#pragma once

#include <string>

#include "harness/device/backend.h"
#include "harness/protocol/messages.h"

namespace ksweep {

/// Takes the device, and loads the libraries that cases
/// would otherwise load against their timeout.
Backend open_backend(const protocol::Hello& hello);

/// This worker and its device. `plugin` is empty for an operator.
Provenance gather_provenance(const Device& device, const std::string& plugin);

}  // namespace ksweep
