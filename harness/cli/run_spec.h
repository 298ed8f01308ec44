#pragma once

#include "harness/cli/commands.h"
#include "harness/journal/journal.h"
#include "harness/process/interrupts.h"
#include "harness/protocol/messages.h"

namespace ksweep::cli {

struct PlannedRun {
  Plan plan;
  std::vector<Call> calls;  ///< One of each operator.
  std::set<Outcome> retry;
  std::int64_t jobs = 1;
  Shard shard;
};

/// The spec that WHAT names, overridden by the flags. It loads no scenario.
Spec make_spec(const RunOptions& options);
std::int64_t parse_jobs(const std::string& text);

/// That spec, checked against its scenario.
PlannedRun plan_run(const RunOptions& options, const Interrupts& interrupts);

/// Throws InputError if anything was `found` to differ from the run in the directory.
void refuse_if_different(const std::filesystem::path& directory, std::string_view what,
                         const std::vector<std::string>& found);

/// The run that this one continues, less the records to be retried.
JournalContents find_earlier(const std::filesystem::path& directory, const Plan& plan,
                             const std::set<Outcome>& retry);

}  // namespace ksweep::cli
