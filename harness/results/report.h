#pragma once

#include "harness/results/results.h"
#include "harness/results/table.h"

namespace ksweep {

/// A row for each case that has a record. Axes with one value go in the heading.
Table make_report(const Results& results);

/// The significant digits of a median that its spread and its number of samples justify.
int justified_digits(const Measurement& timing);

/// "on NAME (cuda:0)", or "on the CPU (NAME)".
std::string describe_device(const Provenance& provenance);

}  // namespace ksweep
