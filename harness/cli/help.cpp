#include "harness/cli/help.h"

#include <fmt/format.h>

#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep::cli {
namespace {

constexpr std::size_t help_width = 100;
constexpr std::size_t help_indent = 30;

/// Adds words to a line. Each further line starts with `indent` spaces.
std::string wrapped(std::string line, const std::string& text, std::size_t indent) {
  std::string lines;
  for (const std::string& word : split(text, ' ')) {
    if (line.size() > indent && line.size() + 1 + word.size() > help_width) {
      lines += line + "\n";
      line.clear();
    }
    line.resize(line.size() > indent ? line.size() + 1 : indent, ' ');
    line += word;
  }
  return lines + line + "\n";
}

std::string entry_text(const HelpEntry& entry) {
  const std::string name = "  " + entry.name;
  const std::string text = replace_all(entry.text, "`", "");
  return name.size() + 2 > help_indent ? name + "\n" + wrapped("", text, help_indent)
                                       : wrapped(name, text, help_indent);
}

std::string group_table(const HelpGroup& group) {
  std::string table = fmt::format("| {} | |\n|---|---|\n", group.title);
  for (const HelpEntry& entry : group.entries)
    table += fmt::format("| `{}` | {} |\n", entry.name, entry.text);
  return table;
}

std::string command_section(const CommandHelp& command, const std::vector<CommandHelp>& earlier) {
  std::vector blocks{fmt::format("## {}\n", command.name),
                     fmt::format("    {} {}\n", command.name, command.arguments),
                     wrapped("", command.summary, 0)};
  std::vector<HelpGroup> own = command.groups;
  for (const CommandHelp& other : earlier) {
    const auto is_shared = [&](const HelpGroup& one) { return contains(other.groups, one); };
    const auto titles = map_each(filter(own, is_shared), [](const HelpGroup& group) {
      return fmt::format("*{}*", group.title);
    });
    if (std::erase_if(own, is_shared) == 0) continue;
    blocks.push_back(wrapped("",
                             fmt::format("These tables of `{}` hold for this command too: {}.",
                                         other.name, join(titles, "; ")),
                             0));
  }
  append(blocks, map_each(own, group_table));
  if (!command.examples.empty()) blocks.push_back("```sh\n" + command.examples + "\n```\n");
  return join(blocks, "\n");
}

}  // namespace

HelpGroup standard_axes() {
  return {"Axes for -a, beside the scenario's own",
          {{"impl=NAME,...", "The implementations to race. The first is the baseline."},
           {"pass=fwd,bwd,fwd_bwd", "Time the forward pass, the backward pass or both together."},
           {"dtype=float32,bf16,...", "The dtype of the inputs, if the scenario takes one."},
           {"threads=N,...", "The number of PyTorch's threads on the CPU (default 1)."},
           {"cache=warm,cold,rotated",
            "`cache=cold` flushes the cache before each call. `cache=rotated` takes turns among "
            "copies of the inputs, which also works in a CUDA graph. The default is `warm`."},
           {"autocast=off,bfloat16,float16", "Run the forward pass under `torch.autocast`."},
           {"tf32=on,off", "Allow TF32 in cuBLAS and cuDNN."},
           {"cudnn=on,off", "Allow cuDNN, on a GPU."},
           {"mkldnn=on,off", "Allow oneDNN, on the CPU."}}};
}

HelpGroup exit_statuses() {
  return {"Exit statuses",
          {{"0", "The command finished. Cases that ended in `oom` or `timeout` count as results."},
           {"1",
            "`run` or `replay` found a case that is `wrong`, `error` or `crash`, a script failed "
            "outside its timers, `tune` has no winner for a shape, or compute-sanitizer found an "
            "error."},
           {"2",
            "The input is bad, the machine cannot do what was asked, or `compare --fail-slower` "
            "cannot judge the comparison."},
           {"3", "`compare --fail-slower` found a regression."},
           {"128 + signal", "SIGINT, SIGTERM or SIGHUP interrupted the command."}}};
}

std::string help_text(const CommandHelp& command) {
  std::string text = fmt::format("Usage: {} {}\n\n{}", command.name, command.arguments,
                                 wrapped("", replace_all(command.summary, "`", ""), 0));
  for (const HelpGroup& group : command.groups)
    text += fmt::format("\n{}:\n{}", group.title, join(map_each(group.entries, entry_text), ""));
  if (command.examples.empty()) return text;
  return text + "\nExamples:\n  " + replace_all(command.examples, "\n", "\n  ") + "\n";
}

std::string help_page(const std::vector<CommandHelp>& commands) {
  std::string page =
      "<!-- `make docs` writes this page from harness/cli/flags.cpp. -->\n"
      "# Commands and flags\n\n"
      "This page has the same text as `--help`. The [glossary](glossary.md) defines its terms, and "
      "[sweeps.md](sweeps.md)\nsays how to write the values of axes, times and sizes.\n";
  std::vector<CommandHelp> earlier;
  for (const CommandHelp& command : commands) {
    page += "\n" + command_section(command, earlier);
    earlier.push_back(command);
  }
  return page;
}

}  // namespace ksweep::cli
