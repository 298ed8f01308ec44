#pragma once

#include <filesystem>
#include <optional>

#include "harness/core/descriptor.h"

/// The earlier versions of a run are runs themselves, in versions/1, versions/2 and so on.
namespace ksweep {

/// Empty if the run has only ever had one version.
std::optional<std::filesystem::path> previous_version(const std::filesystem::path& directory);

std::filesystem::path version_lock_file(const std::filesystem::path& directory);

/// Waits for the lock under which a command looks at the journals and opens its own. Only one that
/// holds it `alone` may end the version.
Descriptor lock_version(const std::filesystem::path& directory, bool alone);

/// Moves the journals and results.pth to the next folder, and returns that. Throws InputError if
/// a journal is being written.
std::filesystem::path end_version(const std::filesystem::path& directory);

/// Finishes an `end_version` that was killed half way.
void repair_versions(const std::filesystem::path& directory);

}  // namespace ksweep
