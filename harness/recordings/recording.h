#pragma once

#include <filesystem>

#include "harness/recordings/call_list.h"

namespace ksweep {

/// An .ops file or an operator log. `name` is what errors call it. Throws InputError.
CallList parse_call_lines(std::string_view bytes, const std::string& name);

/// Throws InputError if the file is past the limit of its kind.
void require_readable_size(const std::filesystem::path& path);

/// One of those, or a profiler's trace. Throws InputError.
CallList read_recording(const std::filesystem::path& path);

}  // namespace ksweep
