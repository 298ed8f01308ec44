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

/// The run in a directory, if there is one, after warning of any damage.
std::optional<Results> find_run(const std::filesystem::path& directory, Samples samples);
/// Throws InputError if there is none.
Results load_run(const std::filesystem::path& directory, Samples samples = Samples::drop);

}  // namespace ksweep::cli
