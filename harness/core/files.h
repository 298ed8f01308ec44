#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace ksweep {

namespace fs = std::filesystem;

/// Empty, with errno set, if the file cannot be read. It stops soon after `most_bytes`.
std::optional<std::string> try_read_file(const fs::path& path,
                                         std::size_t most_bytes = std::string::npos);
/// Throws InputError if the file cannot be read.
std::string read_file(const fs::path& path, std::size_t most_bytes = std::string::npos);

/// The same for a file that a person wrote, which may hold at most 16 MiB.
std::string read_input_file(const fs::path& path);

/// With its dot, in lower case.
std::string extension_of(const fs::path& path);

/// Readers see the old file or the whole new one, even after a crash.
void replace_file(const fs::path& path, std::string_view bytes);

/// Makes the names in a directory survive a power loss, where the file system can.
void sync_directory(const fs::path& directory);

}  // namespace ksweep
