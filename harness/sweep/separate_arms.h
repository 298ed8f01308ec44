#pragma once

#include "harness/core/definition.h"

namespace ksweep {

/// Under --against, throws InputError if these sources show that the two arms run the same copy of
/// something that has changed. The race would then read as a tie, whatever the change does.
void require_separate_arms(const Definition& definition, const std::vector<Source>& sources);

}  // namespace ksweep
