#pragma once

#include <string>

#include "harness/device/backend.h"

namespace ksweep {

/// Takes the device for "auto", "cpu", "cuda" or "cuda:N", and loads the libraries that cases
/// would otherwise load against their timeout.
Backend open_backend(const std::string& wanted);

/// This build, this machine and the device.
Provenance gather_provenance(const Device& device, const std::string& plugin);

}  // namespace ksweep
