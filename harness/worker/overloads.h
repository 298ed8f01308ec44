#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <vector>

#include "harness/core/call.h"

namespace ksweep {

struct Overload {
  c10::OperatorHandle handle;
  /// For each argument of the schema, what the call gives it; null for its default.
  std::vector<const Datum*> arguments;
};

/// The first overload, by name, whose schema fits the call. Throws InputError, listing the schemas.
Overload find_overload(const Call& call);

}  // namespace ksweep
