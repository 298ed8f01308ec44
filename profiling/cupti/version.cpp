#include "profiling/cupti/version.h"

#include <cupti_version.h>

#include <cstdint>

namespace ksweep::profiling {

std::string cupti_version() {
  std::uint32_t version = 0;
  return cuptiGetVersion(&version) == CUPTI_SUCCESS ? std::to_string(version) : "none";
}

}  // namespace ksweep::profiling
