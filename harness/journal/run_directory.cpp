#include "harness/journal/run_directory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/journal/versions.h"

namespace ksweep {

RunDirectory::RunDirectory(fs::path path, const Shard& shard)
    : path_(std::move(path)),
      suffix_(shard.count == 1 ? "" : fmt::format("-{}-of-{}", shard.index, shard.count)) {
  const auto unwritable = [this](const std::string& reason) {
    return InputError("cannot write to '{}': {}. Give -o a directory that you can write",
                      path_.string(), reason);
  };
  std::error_code error;
  created_ = fs::create_directories(path_, error);
  if (error) throw unwritable(error.message());
  if (::access(path_.c_str(), W_OK | X_OK) != 0) throw unwritable(last_error());
  lock_ = Descriptor{::open(lock_file().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)};
  if (!lock_) throw unwritable(last_error());
  // Some cluster file systems have no locks. That is no reason to refuse the run.
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError(
        "another ksweep run is writing to {}; wait for it, or give -o another directory",
        path_.string());
  }
}

RunDirectory::~RunDirectory() {
  std::error_code ignored;
  if (!created_ || fs::exists(path_ / ("journal" + suffix_ + ".jsonl"), ignored)) return;
  fs::remove(lock_file(), ignored);
  // Another shard may have come since.
  if (std::distance(fs::directory_iterator{path_, ignored}, {}) == 1)
    fs::remove(version_lock_file(path_), ignored);
  fs::remove(path_, ignored);
}

fs::path RunDirectory::journal_for(Header& header, const JournalContents& contents) const {
  header.revision = 0;
  for (const Header& known : contents.headers)
    header.revision = std::max(header.revision, known.revision + 1);
  const auto same = std::ranges::find_if(contents.headers, [&](const Header& one) {
    const bool is_outdated = one.plan.grid.draws().weighted && one.revision + 1 < header.revision;
    return !is_outdated && is_same_plan(one.plan, header.plan);
  });
  if (same != contents.headers.end()) header.revision = same->revision;
  for (const auto& [path, file] : contents.files) {
    if (file.shard == header.shard && std::cmp_equal(file.plan, same - contents.headers.begin()))
      return path;
  }
  for (std::int64_t number = header.revision;; ++number) {
    fs::path path = path_ / fmt::format("journal{}{}.jsonl", suffix_,
                                        number == 0 ? "" : fmt::format(".{}", number));
    if (!contents.files.contains(path)) return path;
  }
}

}  // namespace ksweep
