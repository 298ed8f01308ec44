#pragma once

#include "harness/core/record.h"

namespace ksweep {

/// One record for the replicates of a case: the worst failure if any failed, and otherwise the
/// median of their medians, with all their samples.
Record merge_replicates(const std::vector<const Record*>& replicates);

}  // namespace ksweep
