#include "harness/cli/slurm.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "harness/cli/programs.h"
#include "harness/core/errors.h"

namespace ksweep::cli {
namespace {

/// sbatch reads these lines itself, with quotes and backslashes but no expansion.
std::string directive(const std::string& option) {
  if (!option.starts_with('-') || option.find_first_of("\r\n") != std::string::npos) {
    throw InputError(
        fmt::format("--sbatch '{}' must be one option on one line, such as --sbatch=--gres=gpu:1",
                    option.substr(0, option.find_first_of("\r\n"))));
  }
  const std::size_t cut = option.find_first_of("= ");
  if (cut == std::string::npos || option.find_first_of(" \t\"'\\#", cut + 1) == std::string::npos)
    return "#SBATCH " + option + "\n";
  std::string value;
  for (const char letter : option.substr(cut + 1))
    value += letter == '"' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
  return fmt::format("#SBATCH {}\"{}\"\n", option.substr(0, cut + 1), value);
}

/// Slurm's own logs go nowhere, since it would expand a % in their path. The script redirects.
std::string script(std::vector<std::string> options, const std::vector<std::string>& users,
                   const std::string& body) {
  options.insert(options.begin(), {"--output=/dev/null", "--requeue"});
  std::ranges::copy(users, std::back_inserter(options));
  std::string text = "#!/bin/sh\n";
  for (const std::string& option : options) text += directive(option);
  return text + body;
}

/// Those that say where a job may run at all, and not what it needs.
bool places_a_job(const std::string& option) {
  return std::ranges::any_of(std::array{"-p", "--partition", "-A", "--account", "-q", "--qos", "-M",
                                        "--clusters", "--reservation"},
                             [&](const char* name) { return option.starts_with(name); });
}

}  // namespace

std::string array_script(const Submission& submission) {
  // Not SLURM_ARRAY_TASK_COUNT, which shrinks when some tasks are submitted again.
  return script(
      {"--job-name=ksweep", fmt::format("--array=0-{}", submission.shards - 1)}, submission.options,
      fmt::format("exec >>{}\"/shard-$SLURM_ARRAY_TASK_ID.log\" 2>&1\ncd {} || exit 2\nexec {} "
                  "\\\n  --shard \"$SLURM_ARRAY_TASK_ID/{}\"\n",
                  shell_text({submission.output}), shell_text({submission.working_directory}),
                  shell_text(submission.run), submission.shards));
}

std::string export_script(const Submission& submission) {
  std::vector<std::string> options;
  std::ranges::copy_if(submission.options, std::back_inserter(options), places_a_job);
  Command command = own_command();
  command.insert(command.end(),
                 {"export", submission.output, "-o", submission.output / "results.pth"});
  return script({"--job-name=ksweep-export", "--time=15"}, options,
                fmt::format("exec {} >>{} 2>&1\n", shell_text(command),
                            shell_text({submission.output / "export.log"})));
}

}  // namespace ksweep::cli
