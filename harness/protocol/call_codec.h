#pragma once

#include "harness/core/call.h"
#include "harness/core/json.h"

namespace ksweep::protocol {

/// A datum is null, a scalar, text, an array, or a tensor's object.
Json encode_tensor(const TensorSpec& tensor);
TensorSpec decode_tensor(const Json& json);
Json encode_call(const Call& call);
Call decode_call(const Json& json);

}  // namespace ksweep::protocol
