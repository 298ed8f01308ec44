#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "harness/core/descriptor.h"
#include "harness/core/ranges.h"
#include "harness/journal/script_log.h"

namespace ksweep {

enum class Samples : std::uint8_t { drop, keep };

/// A journal, and how much of it has been read.
struct JournalFile {
  Shard shard;
  std::size_t plan = 0;  ///< Its place among the `headers`.
  std::size_t lines = 0;
  std::int64_t bytes = 0;
};

struct JournalContents {
  /// Empty if no journal has a header. Its plan has the cases of them all.
  std::optional<Results> results;
  std::vector<std::string> warnings;  ///< One for each damaged line.
  std::vector<Header> headers;        ///< One for each plan.
  std::map<std::filesystem::path, JournalFile> files;
  ScriptLog script;  ///< For a run of a script, what `results` is made from.
};

/// Every journal*.jsonl of a directory, by name.
std::vector<std::filesystem::path> journals_in(const std::filesystem::path& directory);

/// A case's latest record is the one that counts. Given earlier `contents`, it reads only what has
/// been added since.
JournalContents read_journals(const std::filesystem::path& directory, Samples samples,
                              JournalContents contents = {});

/// The same without any record, at a cost that does not grow as the run goes on.
JournalContents read_headers(const std::filesystem::path& directory);

/// That of the whole run, at the same cost. Empty if there is no such directory, or no journal.
std::optional<Header> stored_header(const std::filesystem::path& directory);

/// "shards 1, 3 of 4 have no journal"; empty if none is missing, or no case is.
std::string missing_shards(const JournalContents& contents);

/// Whether a JournalWriter has it open, where the file system has locks.
bool is_being_written(const std::filesystem::path& journal);

/// Appends to a journal. The caller holds the directory's lock.
class JournalWriter {
 public:
  /// Drops a torn last line, and starts the file with `header` if it has none.
  JournalWriter(std::filesystem::path path, const Header& header);

  /// The record is on disk when this returns.
  void append(const Record& record);
  void append(const ScriptNote& note);

 private:
  void write(const std::string& bytes);
  [[noreturn]] void fail(const std::string& reason) const;

  std::filesystem::path path_;
  Descriptor file_;
};

}  // namespace ksweep
