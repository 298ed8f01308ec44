#pragma once

#include "kernels/matrices.h"

namespace ksweep::kernels::cuda {

struct Gpu {
  int multiprocessors = 0;
  Index shared_per_block = 0;  ///< Bytes, at most.
  Index shared_per_multiprocessor = 0;
};

}  // namespace ksweep::kernels::cuda
