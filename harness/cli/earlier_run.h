#pragma once

#include "harness/journal/run_directory.h"
#include "harness/sweep/pool.h"

/// What a command makes of the run that is already in its directory.
namespace ksweep::cli {

/// runs/NAME, or the first of runs/NAME-2, runs/NAME-3 and so on that holds no other sweep.
std::filesystem::path default_directory(const Plan& plan, bool again);

/// Throws InputError if the directory has a results.pth that no journal could make again.
void require_no_lone_tensors(const RunDirectory& directory);

/// Why the run must be timed anew for this plan, if it must and that is what the plan asks for.
/// Throws InputError if the plan can neither continue the run nor does that. It reads no record.
std::string reason_to_start_anew(const std::filesystem::path& directory, const Plan& plan);

/// Keeps the directory's run, if it has one, as an earlier version, and says so.
void start_anew(const std::filesystem::path& directory, const std::string& reason = "");

/// The run that this command continues, unless it starts a new version. Throws InputError if the
/// plan, the code, the build or the device do not allow that. The caller holds the version's lock,
/// alone if `anew` is given: its reason, which is empty for --again.
JournalContents continue_run(const RunDirectory& directory, const Header& header, Pool& pool,
                             const std::optional<std::string>& anew);

/// In a wheel, operators are called from the same language as in the directory's run, if it has
/// one.
void keep_caller_of(const std::filesystem::path& directory, Definition& definition);

}  // namespace ksweep::cli
