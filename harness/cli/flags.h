#pragma once

#include "harness/cli/commands.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}  // namespace CLI

/// Each command's flags and their help. A command's footer holds its examples.
namespace ksweep::cli {

void add_list(CLI::App& command, std::string& what);
void add_run(CLI::App& command, RunOptions& options);
void add_tune(CLI::App& command, RunOptions& options);
void add_capture(CLI::App& command, RunOptions& options);
void add_submit(CLI::App& command, SubmitOptions& options);
void add_show(CLI::App& command, std::string& directory);
void add_export(CLI::App& command, ExportOptions& options);
void add_compare(CLI::App& command, CompareOptions& options);
void add_plot(CLI::App& command, PlotOptions& options);
void add_replay(CLI::App& command, ReplayOptions& options);
void add_profile(CLI::App& command, ProfileOptions& options);
void add_doctor(CLI::App& command, std::string& device);
void add_completion(CLI::App& command, std::string& shell);

}  // namespace ksweep::cli
