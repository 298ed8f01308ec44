#pragma once

#include <filesystem>

#include "harness/core/descriptor.h"
#include "harness/journal/journal.h"

namespace ksweep {

/// The output directory of a run, created if need be and locked against other runs of its shard.
/// If it was created here and no journal was started, it is removed again.
class RunDirectory {
 public:
  explicit RunDirectory(std::filesystem::path path, const Shard& shard = {});

  ~RunDirectory();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// Where this shard's records go under the header's plan. It sets the header's revision.
  [[nodiscard]] std::filesystem::path journal_for(Header& header,
                                                  const JournalContents& contents) const;
  [[nodiscard]] std::filesystem::path tensors() const { return path_ / "results.pth"; }

 private:
  // A file of its own: a lock on a file that is ever replaced would stop excluding anyone.
  [[nodiscard]] std::filesystem::path lock_file() const { return path_ / (".lock" + suffix_); }

  std::filesystem::path path_;
  std::string suffix_;  ///< That names the shard.
  bool created_ = false;
  Descriptor lock_;
};

}  // namespace ksweep
