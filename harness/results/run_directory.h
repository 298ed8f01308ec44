#pragma once

#include <filesystem>

#include "harness/core/descriptor.h"

namespace ksweep {

/// The output directory of a run, created if need be and locked against other runs.
/// If it was created here and no journal was started, it is removed again.
class RunDirectory {
 public:
  explicit RunDirectory(std::filesystem::path path);
  RunDirectory(const RunDirectory&) = delete;
  RunDirectory& operator=(const RunDirectory&) = delete;
  ~RunDirectory();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path journal() const { return path_ / "journal.jsonl"; }
  [[nodiscard]] std::filesystem::path tensors() const { return path_ / "results.pth"; }

 private:
  // A file of its own: a lock on a file that is ever replaced would stop excluding anyone.
  [[nodiscard]] std::filesystem::path lock_file() const { return path_ / ".lock"; }

  std::filesystem::path path_;
  bool created_ = false;
  Descriptor lock_;
};

}  // namespace ksweep
