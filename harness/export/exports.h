#pragma once

#include <string>

#include "harness/journal/results.h"

/// A run as the bytes of a file. docs/results.md describes each format.
namespace ksweep {

std::string to_pth(const Results& results);
/// The layout of torch-householder's benchmark. Throws InputError if the run does not fit it.
std::string to_householder_pth(const Results& results);
std::string to_csv(const Results& results);
/// Holds the raw samples, so read the journal with Samples::keep.
std::string to_json_text(const Results& results);

}  // namespace ksweep
