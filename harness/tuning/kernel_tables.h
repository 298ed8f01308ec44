#pragma once

#include "harness/journal/results.h"
#include "harness/report/table.h"

namespace ksweep::tuning {

/// Under --over autotune: a table of winners for each kernel, and one for all of them together.
std::vector<Table> make_kernel_tables(const Results& results);

}  // namespace ksweep::tuning
