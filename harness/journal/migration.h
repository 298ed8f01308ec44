#pragma once

#include "harness/core/json.h"
#include "harness/journal/results.h"

/// Brings what an earlier release stored up to date as it is read. No other code knows of those
/// releases. tests/fixtures has runs of each.
namespace ksweep {

void migrate_header(Header& header);
void migrate_record(Json& record);
/// What a record of a tuning needs beyond that, once it is decoded.
void migrate_tuned_record(Record& record);

}  // namespace ksweep
