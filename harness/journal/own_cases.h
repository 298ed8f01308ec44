#pragma once

#include "harness/journal/journal.h"

namespace ksweep {

/// The part of a run that one command asks for, as its own plan numbers it.
class OwnCases {
 public:
  /// One of the journals that were read has that header's plan.
  OwnCases(JournalContents run, const Header& header, const std::set<std::string>& retry);

  /// Those that are finished, less those to be timed again.
  Results& results() { return *run_.results; }

  /// From the journals, to which other shards may have added too.
  Results read_whole_run(const std::filesystem::path& directory) &&;

 private:
  JournalContents run_;
  /// The run's, if `run_` still has all of its records. A large run is then not read twice.
  std::optional<Header> whole_;
};

}  // namespace ksweep
