#pragma once

#include <filesystem>
#include <string_view>

#include "harness/results/journal.h"
#include "harness/results/table.h"

namespace ksweep::cli {

/// Results, to stdout. A reader that has gone, such as `head`, is no error.
void print(std::string_view text);
void print(const Table& table);
void print(const std::vector<Table>& tables);
/// A line of progress or a warning, to stderr.
void tell(std::string_view line);
bool is_terminal(int descriptor);
/// An environment variable; empty if it is unset.
std::string_view variable(const char* name);

/// The journals of a directory, after warning of any damage.
JournalContents find_run(const std::filesystem::path& directory, Samples samples);
/// It also warns of missing shards. Throws InputError if there is no run.
Results load_run(const std::filesystem::path& directory, Samples samples = Samples::drop);
/// The same without any record, at a cost that does not grow as the run goes on.
Header load_header(const std::filesystem::path& directory);

}  // namespace ksweep::cli
