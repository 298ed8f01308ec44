#pragma once

#include "harness/cli/run_spec.h"
#include "harness/journal/journal.h"
#include "harness/journal/run_directory.h"
#include "harness/sweep/sweep.h"

namespace ksweep::cli {

/// That of -o, or else the default.
std::filesystem::path directory_for(const RunOptions& options, const Plan& plan);

/// A run's directory, its journal and its workers, while a command adds to it.
class OpenRun {
 public:
  using Work = std::function<void(const std::vector<Pool*>&, const Observer&)>;

  /// Continues the run that is there, or starts a new version of it. Throws InputError if it can
  /// do neither.
  OpenRun(PlannedRun& run, const std::filesystem::path& output, const RunOptions& options);

  /// The cases of the plan in hand.
  Results& results() { return run_.results.value(); }
  /// For a script, whose `results` have only the header and the sources.
  ScriptLog& script_log() { return run_.script; }
  void append(const ScriptNote& note) { journal_.value().append(note); }
  /// Removes the journal of a script that gave no case, so that the directory is free again.
  void discard();
  /// Goes on under a plan with more cases, in a journal of its own.
  void grow(Plan plan);
  /// Shows its progress and journals its records. If it throws, the run is saved first.
  void work(const Work& work);
  /// Ends the workers, saves the run, and has it printed unless this is a shard.
  void finish(const std::function<void(const Results&)>& print_report);

 private:
  void open_journal(JournalContents stored, Descriptor version_lock,
                    const std::set<std::string>& retry);
  Results save();
  void tell_of_stop(const std::runtime_error& cause);

  bool again_;
  RunDirectory directory_;
  std::vector<std::unique_ptr<Pool>> pools_;
  std::optional<Header> header_;
  std::filesystem::path journal_path_;
  std::optional<JournalWriter> journal_;
  JournalContents run_;  ///< Its results are this command's cases, as its own plan numbers them.
  /// The run's, if `run_` still has all of its records. A large run is then not read twice.
  std::optional<Header> whole_;
  bool has_begun_ = false;
  bool has_recorded_ = false;
};

}  // namespace ksweep::cli
