#pragma once

#include <filesystem>

#include "harness/core/console.h"
#include "harness/journal/journal.h"
#include "harness/report/table.h"

namespace ksweep::cli {

using ksweep::print;
void print(const Table& table);
void print(const std::vector<Table>& tables);
/// A line on stderr for each.
void warn_of(const Findings& findings);
/// What a dry run starts with.
Table axes_of(const Plan& plan);
/// The journals of a directory, after warning of any damage.
JournalContents find_run(const std::filesystem::path& directory, Samples samples);
/// It also warns of missing shards. Throws InputError if there is no run.
Results load_run(const std::filesystem::path& directory, Samples samples = Samples::drop);
/// The same without any record, at a cost that does not grow as the run goes on.
Header load_header(const std::filesystem::path& directory);
/// A run's table, with the change from its earlier version if it has one. If its cases have calls,
/// their totals follow.
std::vector<Table> report_of(const Results& results, const std::filesystem::path& directory);
/// What `run` prints when it ends.
void print_report(const Results& results, const std::filesystem::path& directory);

}  // namespace ksweep::cli
