#include "harness/journal/run_directory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "harness/core/errors.h"

namespace ksweep {

namespace fs = std::filesystem;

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
  if (created_ && !fs::exists(journal(), ignored)) {
    fs::remove(lock_file(), ignored);
    fs::remove(path_, ignored);
  }
}

}  // namespace ksweep
