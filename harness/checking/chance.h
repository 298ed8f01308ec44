#pragma once

#include <string>
#include <vector>

#include "harness/protocol/checks.h"

namespace ksweep {

/// How one part of a random answer stands out among the same part of some answers of the reference.
/// Empty if chance explains it, or if the part has too few elements to tell.
std::string how_it_stands_out(const protocol::Summary& ours,
                              const std::vector<protocol::Summary>& samples);

/// Whether a part has elements enough for that.
bool has_statistics(const protocol::Summary& summary);

}  // namespace ksweep
