#pragma once

#include "harness/journal/results.h"
#include "harness/sweep/pool.h"

namespace ksweep {

/// How the code that a stored run loaded differs from what it would load now; empty if not at all.
/// `now` has the sources that the pool's workers loaded as they started. Since files cannot tell
/// all, a few finished cases are prepared and called once.
std::vector<std::string> find_changed_code(const Results& stored, const Header& now, Pool& pool);

}  // namespace ksweep
