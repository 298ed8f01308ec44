#pragma once

#include <string>

#include "harness/core/json.h"
#include "harness/journal/results.h"

/// A run as the bytes of a file. docs/reference/results.md describes each format.
namespace ksweep {

std::string to_pth(const Results& results);
/// The layout of torch-householder's benchmark. Throws InputError if the run does not fit it.
std::string to_householder_pth(const Results& results);
std::string to_csv(const Results& results);
/// Holds the raw samples, so read the journal with Samples::keep.
std::string to_json_text(const Results& results);

/// A tuned run's winners, for code to call. docs/reference/tuning.md has the forms.
/// The rules, what they hold for, and what was measured.
Json to_dispatch(const Results& results);

/// Code that needs nothing of ksweep's, from that JSON. It has at least one rule.
std::string to_python(const Json& dispatch);
std::string to_cpp_header(const Json& dispatch, const std::string& name);

}  // namespace ksweep
