#pragma once

#include <string>

#include "harness/protocol/messages.h"

namespace ksweep {

/// What an operator without a tensor argument is told to make.
struct Placement {
  std::string device;
  std::string dtype;
};

/// The call of the first overload, by name, whose schema fits. Its name is "aten::add.Tensor", or
/// "aten::mm." for the default one, and its arguments have the schema's types and order. Throws
/// InputError, listing the schemas. A recorded call takes any overload that fits, its own first,
/// and gets valid inputs.
Call bind_overload(const Call& call, const protocol::Overloads& known, const Placement& placement);

}  // namespace ksweep
