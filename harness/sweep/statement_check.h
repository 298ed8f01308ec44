#pragma once

#include "harness/cases/cells.h"
#include "harness/sweep/pool.h"
#include "harness/sweep/recorder.h"

namespace ksweep {

/// Compares the answers of a cell's statements with each other, once all of them have been timed,
/// and records the verdicts. It does nothing if they have them already.
void check_statements(const Cell& cell, Recorder& recorder, Pool& pool);

/// Statements are compared only once, so a later replicate takes the verdict of the first.
void keep_first_verdict(Record& record, std::size_t index, const Recorder& recorder);

}  // namespace ksweep
