#pragma once

#include "harness/core/json.h"
#include "harness/recordings/call_list.h"

namespace ksweep {

/// The four parallel lists of an event of PyTorch's profiler. Old versions lack some.
struct TracedInputs {
  Json types;
  Json dims;
  Json strides;
  Json values;
};

/// A trace does not give the dtype of a list of tensors, which is then `usual_dtype`, unless the
/// call has other tensors.
ListedCall to_listed(const std::string& op, const TracedInputs& inputs,
                     const std::string& usual_dtype);

}  // namespace ksweep
