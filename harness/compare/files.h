#pragma once

#include "harness/compare/comparison.h"
#include "harness/report/table.h"

namespace ksweep::compare {

/// docs/reference/comparing.md describes the members.
std::string to_json_text(const Comparison& comparison, const std::vector<Table>& tables);

/// A test case for each pair. It fails if it would fail a gate that allows so much of a slowdown,
/// is an error if that gate could not judge it, and is otherwise skipped if it has no verdict.
std::string to_junit(const Comparison& comparison, double allowed);

}  // namespace ksweep::compare
