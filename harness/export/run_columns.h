#pragma once

#include "harness/core/columns.h"
#include "harness/journal/results.h"

namespace ksweep {

/// The columns of every run up to this type, and those of this run's profiles and metrics.
std::vector<Column> columns_of(const Results& results, Column::Type last);

/// Ours gives way to a user's axis or metric of the same name, and becomes ksweep:NAME.
std::string free_name(const std::string& name, const std::vector<std::string>& taken);

/// The `meta` member of an export. Its `labels` has the sorted texts of each column of labels.
Json encode_meta(const Results& results);

}  // namespace ksweep
