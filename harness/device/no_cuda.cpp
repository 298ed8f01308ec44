#include "harness/core/errors.h"
#include "harness/device/backend.h"

namespace ksweep {

protocol::Gpus survey_cuda() {
  return {.usable = 0,
          .obstacle =
              "this ksweep was built for the CPU only. Rebuild it with the CUDA Toolkit's nvcc on "
              "PATH and a CUDA build of PyTorch"};
}

Backend open_cuda(int /*index*/, bool /*graphs*/) { throw MachineError(survey_cuda().obstacle); }

}  // namespace ksweep
