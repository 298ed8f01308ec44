#include "harness/journal/versions.h"

#include <fcntl.h>
#include <sys/file.h>

#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/journal/journal.h"

namespace ksweep {
namespace {

/// Zero if there is none.
std::int64_t last_number(const fs::path& directory) {
  std::int64_t last = 0;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator{directory / "versions", absent})
    last = std::max(last, parse_integer(entry.path().filename().string()).value_or(0));
  return last;
}

fs::path folder_of(const fs::path& directory, std::int64_t number) {
  return directory / "versions" / std::to_string(number);
}

fs::path draft_in(const fs::path& directory) { return directory / "versions/moving"; }

}  // namespace

std::optional<fs::path> previous_version(const fs::path& directory) {
  const std::int64_t last = last_number(directory);
  return last == 0 ? std::nullopt : std::optional{folder_of(directory, last)};
}

fs::path version_lock_file(const fs::path& directory) { return directory / ".lock-version"; }

Descriptor lock_version(const fs::path& directory, bool alone) {
  Descriptor lock{::open(version_lock_file(directory).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)};
  ::flock(lock.get(), alone ? LOCK_EX : LOCK_SH);
  return lock;
}

fs::path end_version(const fs::path& directory) {
  std::vector<fs::path> files = journals_in(directory);
  if (std::ranges::any_of(files, is_being_written)) {
    throw InputError("another ksweep run is writing to {}; wait for it before timing the run anew",
                     directory.string());
  }
  if (fs::exists(directory / "results.pth")) files.insert(files.begin(), directory / "results.pth");
  const fs::path draft = draft_in(directory);
  fs::path kept = folder_of(directory, last_number(directory) + 1);
  fs::create_directories(draft);
  for (const fs::path& file : files) fs::rename(file, draft / file.filename());
  fs::rename(draft, kept);
  for (const fs::path& changed : {kept, kept.parent_path(), directory}) sync_directory(changed);
  return kept;
}

void repair_versions(const fs::path& directory) {
  if (std::error_code absent; !fs::exists(draft_in(directory), absent)) return;
  const Descriptor lock = lock_version(directory, /*alone=*/true);
  if (fs::exists(draft_in(directory))) end_version(directory);
}

}  // namespace ksweep
