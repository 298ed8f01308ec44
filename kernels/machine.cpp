#include "kernels/machine.h"

#include <ATen/Version.h>

namespace ksweep::kernels {

int vector_bytes() {
  static const std::string capability = at::get_cpu_capability();
  static const int bytes = capability == "AVX512" ? 64 : (capability == "AVX2" ? 32 : 16);
  return bytes;
}

}  // namespace ksweep::kernels
