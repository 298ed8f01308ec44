#include "harness/core/errors.h"
#include "harness/device/backend.h"

namespace ksweep {

protocol::Gpus survey_cuda() {
  return {
      .usable = 0,
      .obstacle =
          "this ksweep was built for the CPU only; `ksweep doctor` says why, and what to install"};
}

Backend open_cuda(int /*index*/, bool /*graphs*/) { throw MachineError(survey_cuda().obstacle); }

}  // namespace ksweep
