#pragma once

#include "harness/journal/results.h"
#include "harness/report/table.h"

namespace ksweep {

/// Adds the columns `before` and `change` to a run's table, or says why they would mislead.
void add_changes(Table& table, const std::vector<std::size_t>& cases, const Results& results,
                 const Results& earlier);

}  // namespace ksweep
