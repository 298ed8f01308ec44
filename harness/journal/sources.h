#pragma once

#include <filesystem>

#include "harness/journal/results.h"

/// Telling whether a run's code has changed.
namespace ksweep {

/// A file's CRC-32 and size, as the worker gives them too. Empty if it cannot be read.
std::string digest_of_file(const std::filesystem::path& path);

/// A compiler's input or a script, as it is now.
Source text_source(const std::filesystem::path& path, const std::string& impl = "");

/// Whether both are the same code of the same arm, wherever it lies and whatever it holds.
bool is_same_name(const Source& one, const Source& other);

/// "/src/kernel.py has changed", or "triton was 3.5.0, now 3.6.0".
std::string describe_change(const Source& stored, const Source& now);

/// A change, if the run has this file with other contents.
std::optional<std::string> find_conflict(const Results& results, const Source& source);

/// "numpy 2.3.1, triton 3.6.0".
std::string describe_packages(const Results& results);

/// Whether it is code or data that is known by its contents.
bool is_users_file(const Source& source);
/// Whether the run itself wrote it. Data may be read first, and written only later.
bool was_written(const Results& results, const Source& source);

}  // namespace ksweep
