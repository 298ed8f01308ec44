#pragma once

#include "harness/journal/results.h"
#include "harness/report/table.h"

namespace ksweep {

/// A row for each case that has a record. Axes with one value go in the heading.
Table make_report(const Results& results);

/// The significant digits of a median that its spread and its number of samples justify.
int justified_digits(const Measurement& timing);

/// "on NAME (cuda:0)", or "on the CPU (NAME)".
std::string describe_device(const Provenance& provenance);
bool ran_on_gpu(const Header& header);
/// ", warm caches", to end a heading with. Empty on the CPU.
std::string describe_caches(const Header& header);

}  // namespace ksweep
