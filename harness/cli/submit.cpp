#include <fmt/format.h>

#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/cli/programs.h"
#include "harness/cli/run_spec.h"
#include "harness/cli/slurm.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/text.h"

namespace ksweep::cli {
namespace {

namespace fs = std::filesystem;

/// Returns the job's id.
std::string queue(Command sbatch, const fs::path& script, const std::string& remedy,
                  const Interrupts& interrupts) {
  sbatch.insert(sbatch.end(), {"--parsable", script});
  const Finished finished = run_program(sbatch, interrupts);
  const std::vector<std::string> lines = split(trim(finished.output), '\n');
  const std::string id = split(lines.back(), ';')[0];
  if (finished.status != 0 || !parse_integer(id))
    throw MachineError(
        fmt::format("sbatch refused {}: {}. {}", script.string(), join(lines, "; "), remedy));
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
                        .options = options.sbatch};
  submission.run.emplace_back("run");
  std::ranges::copy(options.run_arguments, std::back_inserter(submission.run));
  const std::string tasks = array_script(submission);

  // Bad input should show here, and not in every task's log after a night in the queue.
  const Plan plan = plan_run(run, interrupts).plan;
  if (std::error_code absent; fs::is_directory(run.output, absent))
    find_earlier(run.output, plan, {});
  if (run.dry_run) {
    print(tasks);
    return 0;
  }
  const auto sbatch = find_program("sbatch");
  if (!sbatch)
    throw MachineError(
        "sbatch was not found; submit from a Slurm login node, or print the script with --dry-run");
  std::error_code error;
  fs::create_directories(submission.output, error);
  replace_file(submission.output / "shards.sbatch", tasks);
  replace_file(submission.output / "export.sbatch", export_script(submission));

  const std::string array = queue({*sbatch}, submission.output / "shards.sbatch",
                                  "Check the --sbatch options", interrupts);
  const std::string last =
      queue({*sbatch, "--dependency=afterany:" + array}, submission.output / "export.sbatch",
            fmt::format("Job {} is queued all the same; when it ends, run `ksweep export`", array),
            interrupts);
  print(fmt::format("Job {} runs the shards, and job {} then writes {}\n", array, last,
                    (fs::path{run.output} / "results.pth").string()));
  return 0;
}

}  // namespace ksweep::cli
