#pragma once

#include <string_view>

namespace ksweep {

/// Results, to stdout. A reader that has gone, such as `head`, is no error.
void print(std::string_view text);
/// A line of progress or a warning, to stderr.
void tell(std::string_view line);
bool is_terminal(int descriptor);
/// An environment variable; empty if it is unset.
std::string_view variable(const char* name);

}  // namespace ksweep
