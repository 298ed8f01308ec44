#pragma once

#include <string_view>

#include "harness/protocol/messages.h"

namespace ksweep {

/// Whether an error message is one of the ways in which libraries say that memory ran out.
bool names_out_of_memory(std::string_view message);

/// Reads a worker's `error` for what its words reveal: a lack of memory, or a CUDA error.
protocol::Failure diagnose(protocol::Failure failure);

}  // namespace ksweep
