#pragma once

#include <string>

namespace ksweep::profiling {

/// The API version of the CUPTI that is loaded, or "none". With no driver, that of its headers.
std::string cupti_version();

}  // namespace ksweep::profiling
