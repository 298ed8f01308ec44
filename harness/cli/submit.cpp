#include <fmt/format.h>

#include <numeric>

#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/cli/login_checks.h"
#include "harness/cli/programs.h"
#include "harness/cli/slurm.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/plan/shards.h"

namespace ksweep::cli {
namespace {

namespace fs = std::filesystem;

Finished run_sbatch(Command sbatch, const Script& script, const fs::path& file,
                    const Interrupts& interrupts) {
  replace_file(file, script.text);
  std::ranges::copy(script.flags, std::back_inserter(sbatch));
  sbatch.emplace_back(file);
  return run_program(sbatch, interrupts);
}

/// The most, up to those wanted, that Slurm would give. It may queue a job that asks for more than
/// any node has, and leave it pending for good.
CpuRequest fit_cpus(const fs::path& sbatch, Submission trial, const fs::path& file,
                    const Interrupts& interrupts) {
  const CpuRequest wanted = trial.cpus;
  const auto fits = [&](std::int64_t count) {
    trial.cpus.count = count;
    return run_sbatch({sbatch, "--test-only"}, array_script(trial), file, interrupts).status == 0;
  };
  if (wanted.count == 0 || fits(wanted.count)) return wanted;
  std::int64_t most = 0;
  for (std::int64_t too_many = wanted.count; too_many - most > 1;) {
    const std::int64_t middle = std::midpoint(most, too_many);
    (fits(middle) ? most : too_many) = middle;
  }
  if (most == 0) return wanted;  // The obstacle is another, which queueing will name.
  tell(fmt::format("warning: a task could use {} CPUs, but Slurm offers {}; its threads will share",
                   wanted.count, most));
  return {.count = most, .whole_cores = wanted.whole_cores};
}

/// Returns the job's id.
std::string queue(Command sbatch, const Script& script, const fs::path& file,
                  const std::string& remedy, const Interrupts& interrupts) {
  sbatch.emplace_back("--parsable");
  const Finished finished = run_sbatch(sbatch, script, file, interrupts);
  const std::vector<std::string> lines = split(trim(finished.output), '\n');
  const std::string id = split(lines.back(), ';')[0];
  if (finished.status != 0 || !parse_integer(id))
    throw MachineError(
        fmt::format("sbatch refused {}: {}. {}", file.string(), join(lines, "; "), remedy));
  return id;
}

}  // namespace

int submit(const SubmitOptions& options) {
  const Interrupts interrupts;
  const RunOptions& run = options.run;
  if (run.output.empty())
    throw InputError("submit needs a directory that every node can write; add -o DIR");
  Submission submission{.run = own_command(),
                        .working_directory = fs::current_path(),
                        .output = fs::absolute(run.output),
                        .shards = parse_count("--shards", options.shards, 1, max_shards),
                        .options = split_options(options.sbatch)};
  submission.run.emplace_back("run");
  std::ranges::copy(options.run_arguments, std::back_inserter(submission.run));
  const auto [settings, jobs, threads] = check_before_queueing(run, interrupts);
  submission.cpus = cpus_for(settings, jobs, threads, submission.options);
  if (run.dry_run) {
    print(array_script(submission).text);
    return 0;
  }
  const auto sbatch = find_program("sbatch");
  if (!sbatch)
    throw MachineError(
        "sbatch was not found; submit from a Slurm login node, or print the script with --dry-run");
  std::error_code error;
  fs::create_directories(submission.output, error);
  const fs::path tasks = submission.output / "shards.sbatch";
  submission.cpus = fit_cpus(*sbatch, submission, tasks, interrupts);

  const std::string array =
      queue({*sbatch}, array_script(submission), tasks, "Check the --sbatch options", interrupts);
  const std::string last =
      queue({*sbatch, "--dependency=afterany:" + array}, export_script(submission),
            submission.output / "export.sbatch",
            fmt::format("Job {} is queued all the same; when it ends, run `ksweep export`", array),
            interrupts);
  print(fmt::format("Job {} runs the shards, and job {} then writes {}\n", array, last,
                    (fs::path{run.output} / "results.pth").string()));
  return 0;
}

}  // namespace ksweep::cli
