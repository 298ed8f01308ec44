#pragma once

#include "harness/report/table.h"
#include "harness/tuning/verdicts.h"

namespace ksweep::tuning {

/// The candidates that were dropped, and then the winner at each shape.
std::vector<Table> make_tables(const Results& results);

}  // namespace ksweep::tuning
