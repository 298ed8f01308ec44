#pragma once

#include <string>

namespace ksweep::profiling {

/// The API version of the CUPTI that is loaded, or "none". It needs no driver.
std::string cupti_version();

}  // namespace ksweep::profiling
