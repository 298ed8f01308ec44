#pragma once

#include "harness/compare/comparison.h"

namespace ksweep::compare {

/// For each arm, of pairs that have their calls and their replicates' times.
std::vector<Gain> find_gains(const Comparison& comparison);

/// In a few sentences.
std::vector<std::string> describe(const Gain& gain, const std::string& baseline);
std::vector<std::string> describe_gains(const Comparison& comparison);

}  // namespace ksweep::compare
