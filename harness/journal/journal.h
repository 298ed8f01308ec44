#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/core/descriptor.h"
#include "harness/core/ranges.h"
#include "harness/journal/results.h"

namespace ksweep {

enum class Samples : std::uint8_t { drop, keep };

struct JournalContents {
  std::optional<Results> results;     ///< Empty if no journal has a header.
  std::vector<std::string> warnings;  ///< One for each damaged line.
  std::set<Shard> shards;
  /// The lines and the bytes that have been read of each journal.
  std::map<std::filesystem::path, std::pair<std::size_t, std::int64_t>> progress;
};

/// Reads every journal*.jsonl of a directory. A case's latest record is the one that counts.
/// Given earlier `contents`, it reads only what has been added since.
JournalContents read_journals(const std::filesystem::path& directory, Samples samples,
                              JournalContents contents = {});

/// The header that `read_journals` would give, for which no record is read.
std::optional<Header> read_first_header(const std::filesystem::path& directory);

/// "shards 1, 3 of 4 have no journal"; empty if none is missing, or no case is.
std::string missing_shards(const JournalContents& contents);

/// Appends to a journal. The caller holds the directory's lock.
class JournalWriter {
 public:
  /// Drops a torn last line, and starts the file with `header` if it has none.
  JournalWriter(std::filesystem::path path, const Header& header);

  /// The record is on disk when this returns.
  void append(const Record& record);

 private:
  void write(const std::string& bytes);
  [[noreturn]] void fail(const std::string& reason) const;

  std::filesystem::path path_;
  Descriptor file_;
};

}  // namespace ksweep
