#pragma once

#include "harness/loading/catalog.h"

/// Why a scenario's file does not load where jobs are submitted.
namespace ksweep {

/// The line that follows a traceback's last frame; empty if there is no traceback.
std::string exception_in(const std::string& evidence);

/// A file can fail in any way for want of a GPU, so only what cannot be due to that is ruled out.
bool may_want_a_gpu(const LoadError& error);

}  // namespace ksweep
