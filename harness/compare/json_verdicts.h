#pragma once

#include "harness/compare/comparison.h"

namespace ksweep::compare {

/// docs/comparing.md describes the members.
std::string to_json_text(const Comparison& comparison);

}  // namespace ksweep::compare
