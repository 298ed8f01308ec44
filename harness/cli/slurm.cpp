#include "harness/cli/slurm.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/cli/programs.h"

namespace ksweep::cli {
namespace {

/// sbatch reads these lines itself, with quotes and backslashes but no expansion.
std::string directive(const std::string& option) {
  const std::size_t cut = option.find_first_of("= ");
  if (cut == std::string::npos || option.find_first_of(" \t\"'\\#", cut + 1) == std::string::npos)
    return "#SBATCH " + option + "\n";
  std::string value;
  for (const char letter : option.substr(cut + 1))
    value += letter == '"' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
  return fmt::format("#SBATCH {}\"{}\"\n", option.substr(0, cut + 1), value);
}

/// Where Slurm writes its own lines, as on a time limit or an OOM kill. It expands % in that path,
/// unless the path has a backslash. Then it expands nothing, and so the tasks must share a file.
std::string log_option(const std::string& directory, const std::string& name) {
  const bool expands = directory.find('\\') == std::string::npos;
  std::string option = "--output=";
  for (const char letter : directory)
    option.append(letter == (expands ? '%' : '\\') ? 2 : 1, letter);
  return option + "/" + (expands ? name : "slurm.log");
}

Script script(SbatchOptions options, const SbatchOptions& users, const std::string& log,
              const std::string& body) {
  const bool fits_a_line = log.find_first_of("\r\n") == std::string::npos;
  options.insert(options.begin(),
                 {fits_a_line ? log : "--output=/dev/null", "--open-mode=append", "--requeue"});
  std::ranges::copy(users, std::back_inserter(options));
  Script result{.text = "#!/bin/sh\n"};
  for (const std::string& option : options) result.text += directive(option);
  result.text += body;
  if (!fits_a_line && !gives_any(users, {"-o", "--output"})) result.flags = {log};
  return result;
}

/// Those that say where a job may run at all, and not what it needs.
bool places_a_job(const std::string& option) {
  return gives_any({option}, {"-p", "--partition", "-A", "--account", "-q", "--qos", "-M",
                              "--clusters", "--reservation"});
}

}  // namespace

Script array_script(const Submission& submission) {
  SbatchOptions ours{"--job-name=ksweep"};
  if (submission.cpus.count > 0)
    ours.push_back(fmt::format("--cpus-per-task={}", submission.cpus.count));
  if (submission.cpus.whole_cores) ours.emplace_back("--threads-per-core=1");
  ours.push_back(fmt::format("--array=0-{}", submission.shards - 1));
  // Not SLURM_ARRAY_TASK_COUNT, which shrinks when some tasks are submitted again.
  return script(
      ours, submission.options, log_option(submission.output, "shard-%a.log"),
      fmt::format("exec >>{}\"/shard-$SLURM_ARRAY_TASK_ID.log\" 2>&1\ncd {} || exit 2\nexec {} "
                  "\\\n  --shard \"$SLURM_ARRAY_TASK_ID/{}\"\n",
                  shell_text({submission.output}), shell_text({submission.working_directory}),
                  shell_text(submission.run), submission.shards));
}

Script export_script(const Submission& submission) {
  SbatchOptions options;
  std::ranges::copy_if(submission.options, std::back_inserter(options), places_a_job);
  Command command = own_command();
  command.insert(command.end(),
                 {"export", submission.output, "-o", submission.output / "results.pth"});
  return script({"--job-name=ksweep-export", "--time=15"}, options,
                log_option(submission.output, "export.log"),
                fmt::format("exec {} >>{} 2>&1\n", shell_text(command),
                            shell_text({submission.output / "export.log"})));
}

}  // namespace ksweep::cli
