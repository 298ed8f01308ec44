#pragma once

#include "harness/checking/requests.h"

namespace ksweep {

/// What these switches let PyTorch round float32 operands to in any of these operators: "tf32" or
/// "bfloat16". Empty if they let none of the operators round.
std::string rounding_in(const std::vector<std::string>& operators, const Switches& switches);

/// The switches under which all products and convolutions may round to TF32, and so under which
/// `rounding_in` tells whether there are any.
inline Switches tf32_everywhere() { return with_tf32({}, true); }

/// What `rounding_in` gives for the operators of a call, which the worker makes only if some switch
/// allows rounding. Empty if the call raises, as it does when it uses a profiler of its own.
std::string find_rounding(Requests& requests, const protocol::ListOperators& call,
                          const Switches& switches);

}  // namespace ksweep
