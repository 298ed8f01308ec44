#pragma once

#include <string>
#include <vector>

/// The program's help, as `--help` prints it and as the manual's page of commands.
namespace ksweep::cli {

struct HelpEntry {
  std::string name;  ///< As it is typed, such as "-o, --output DIR".
  std::string text;

  bool operator==(const HelpEntry&) const = default;
};

/// The flags that serve one purpose, or another list such as the exit statuses.
struct HelpGroup {
  std::string title;
  std::vector<HelpEntry> entries;

  bool operator==(const HelpGroup&) const = default;
};

struct CommandHelp {
  std::string name;  ///< With the program's, as in "ksweep run".
  std::string arguments;
  std::string summary;
  std::vector<HelpGroup> groups;
  std::string examples;  ///< One command on each line.
};

/// The axes that are not a scenario's own.
HelpGroup standard_axes();
HelpGroup exit_statuses();

std::string help_text(const CommandHelp& command);

/// A group that several commands share stands only under the first of them.
std::string help_page(const std::vector<CommandHelp>& commands);

}  // namespace ksweep::cli
