#pragma once

#include "harness/recordings/call_list.h"

/// Our own file of recorded calls. docs/reference/models.md has its form.
namespace ksweep {

/// `origin` says what was captured.
std::string to_ops_file(const CallList& list, const std::string& origin);

/// A line that is no comment. Throws InputError.
ListedCall parse_ops_line(std::string_view line);

}  // namespace ksweep
