#pragma once

#include <map>
#include <optional>

#include "harness/core/definition.h"
#include "harness/core/files.h"
#include "harness/core/record.h"
#include "harness/process/installation.h"

namespace ksweep {

/// A git working tree. Nothing here writes to it, to its index or to its repository.
class Repository {
 public:
  /// The one that holds the scenario's file, or else an impl's, or else the current directory.
  static std::optional<Repository> of(const Definition& definition);
  static std::optional<Repository> holding(const fs::path& folder);
  explicit Repository(fs::path root) : root_(std::move(root)) {}

  [[nodiscard]] const fs::path& root() const { return root_; }
  /// Empty if the name is that of no commit.
  [[nodiscard]] std::string commit_of(const std::string& name) const;
  [[nodiscard]] bool has_file(const std::string& commit, const std::string& file) const;
  /// `git_commit` and `git_dirty`, unless it has no commit yet.
  [[nodiscard]] Provenance provenance() const;

  // Paths are relative to the root. These throw MachineError if git fails.
  /// The files in which the working tree differs from a commit, untracked ones included.
  [[nodiscard]] std::vector<std::string> changes_since(const std::string& commit) const;
  /// For each file that git takes for renamed since a commit, its name in that commit.
  [[nodiscard]] std::map<std::string, std::string> renames_since(const std::string& commit) const;
  /// Ignored files, and folders that hold nothing else.
  [[nodiscard]] std::vector<std::string> ignored() const;
  [[nodiscard]] std::vector<std::string> submodules_in(const std::string& commit) const;
  /// Writes a commit's files into a new folder.
  void check_out(const std::string& commit, const fs::path& folder) const;

 private:
  /// What git prints. `index` takes the place of the user's, if it is given.
  // NOLINTNEXTLINE(modernize-use-nodiscard): some commands print nothing.
  std::string run(const Command& arguments, const fs::path& index = {}) const;
  [[nodiscard]] std::vector<std::string> list(const Command& arguments,
                                              const fs::path& index = {}) const;

  /// Copies the user's index, since git refreshes the one that it reads.
  void copy_index(const fs::path& copy) const;

  fs::path root_;
};

/// By its name: whether a compiler or a build reads the file.
bool is_native_source(const fs::path& file);
/// That, or Python.
bool is_code(const fs::path& file);

}  // namespace ksweep
