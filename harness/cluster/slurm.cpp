#include "harness/cluster/slurm.h"

#include <fmt/format.h>

#include <iomanip>
#include <numeric>
#include <sstream>

#include "harness/core/console.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/process/programs.h"

namespace ksweep {
namespace {

/// sbatch reads these lines itself, with quotes and backslashes but no expansion.
std::string directive(const std::string& option) {
  const std::size_t cut = option.find_first_of("= ");
  if (cut == std::string::npos || option.find_first_of(" \t\"'\\#", cut + 1) == std::string::npos)
    return "#SBATCH " + option + "\n";
  std::ostringstream value;
  value << std::quoted(option.substr(cut + 1));
  return fmt::format("#SBATCH {}{}\n", option.substr(0, cut + 1), value.str());
}

/// Where Slurm writes its own lines, as on a time limit or an OOM kill. It expands % in that path,
/// unless the path has a backslash. Then it expands nothing, and so the tasks must share a file.
std::string log_option(const std::string& directory, const std::string& name) {
  if (!contains(directory, '\\'))
    return "--output=" + replace_all(directory, "%", "%%") + "/" + name;
  return "--output=" + replace_all(directory, "\\", "\\\\") + "/slurm.log";
}

BatchScript script(SbatchOptions options, const SbatchOptions& users, const std::string& log,
                   const std::string& body) {
  const bool fits_a_line = log.find_first_of("\r\n") == std::string::npos;
  options.insert(options.begin(),
                 {fits_a_line ? log : "--output=/dev/null", "--open-mode=append", "--requeue"});
  append(options, users);
  BatchScript result{.text = "#!/bin/sh\n"};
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

Finished run_sbatch(Command sbatch, const BatchScript& script, const fs::path& file) {
  replace_file(file, script.text);
  append(sbatch, script.flags);
  sbatch.emplace_back(file);
  return run_program(sbatch);
}

}  // namespace

BatchScript array_script(const Submission& submission) {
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

BatchScript export_script(const Submission& submission) {
  const Command command =
      joined(own_command(), {"export", submission.output, "-o", submission.output / "results.pth"});
  return script({"--job-name=ksweep-export", "--time=15"}, filter(submission.options, places_a_job),
                log_option(submission.output, "export.log"),
                fmt::format("exec {} >>{} 2>&1\n", shell_text(command),
                            shell_text({submission.output / "export.log"})));
}

CpuRequest fit_cpus(const fs::path& sbatch, Submission trial, const fs::path& file) {
  const CpuRequest wanted = trial.cpus;
  const auto fits = [&](std::int64_t count) {
    trial.cpus.count = count;
    return run_sbatch({sbatch, "--test-only"}, array_script(trial), file).status == 0;
  };
  if (wanted.count == 0 || fits(wanted.count)) return wanted;
  std::int64_t most = 0;
  for (std::int64_t too_many = wanted.count; too_many - most > 1;) {
    const std::int64_t middle = std::midpoint(most, too_many);
    (fits(middle) ? most : too_many) = middle;
  }
  if (most == 0) return wanted;  // Something else is wrong, which sbatch will name.
  tell(fmt::format("warning: a task could use {} CPUs, but Slurm offers {}; its threads will share",
                   wanted.count, most));
  return {.count = most, .whole_cores = wanted.whole_cores};
}

std::string queue(Command sbatch, const BatchScript& script, const fs::path& file,
                  const std::string& remedy) {
  sbatch.emplace_back("--parsable");
  const Finished finished = run_sbatch(sbatch, script, file);
  const std::vector<std::string> lines = split(trim(finished.output), '\n');
  const std::string id = split(lines.back(), ';')[0];
  if (finished.status != 0 || !parse_integer(id))
    throw MachineError("sbatch refused {}: {}. {}", file.string(), join(lines, "; "), remedy);
  return id;
}

}  // namespace ksweep
