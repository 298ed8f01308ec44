#include "profiling/cupti/version.h"

#include <cupti_version.h>
#include <dlfcn.h>

#include <cstdint>

namespace ksweep::profiling {

std::string cupti_version() {
  // CUPTI 13.2 overflows the stack if it is asked then.
  if (::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) == nullptr)
    return std::to_string(CUPTI_API_VERSION);
  std::uint32_t version = 0;
  return cuptiGetVersion(&version) == CUPTI_SUCCESS ? std::to_string(version) : "none";
}

}  // namespace ksweep::profiling
