#pragma once

#include "harness/core/json.h"
#include "harness/journal/results.h"

/// A tuned run's winners, for code to call. docs/tuning.md has the forms.
namespace ksweep {

/// The rules, what they hold for, and what was measured.
Json to_dispatch(const Results& results);

/// Code that needs nothing of ksweep's, from that JSON. It has at least one rule.
std::string to_python(const Json& dispatch);
std::string to_cpp_header(const Json& dispatch, const std::string& name);

}  // namespace ksweep
