#include <fmt/format.h>

#include "harness/cases/shards.h"
#include "harness/cases/values.h"
#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/cli/earlier_run.h"
#include "harness/cli/run_spec.h"
#include "harness/cluster/login_node.h"
#include "harness/cluster/slurm.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/journal/versions.h"
#include "harness/process/programs.h"

namespace ksweep::cli {
namespace {

std::int64_t threads_asked(const Spec& spec) {
  const auto given = std::ranges::find(spec.axes, "threads", &AxisText::name);
  if (given == spec.axes.end()) return 1;
  return std::get<std::int64_t>(std::ranges::max(parse_values(size_axis("threads", {}), *given)));
}

/// What a task's need of CPUs depends on.
struct TaskSize {
  Settings settings;
  std::int64_t jobs = 1;
  std::int64_t threads = 1;
};

/// Refuses what every task would, so that bad input shows now and not after a night in the queue.
/// If the scenario's file may need a GPU to load, it warns and leaves the rest to the tasks.
TaskSize check_before_queueing(const RunOptions& options) {
  try {
    const PlannedRun run = plan_run(make_spec(options), options);
    if (run.plan.autotuning() != nullptr)
      throw InputError(
          "--over autotune has no shards; run `ksweep tune` in one job, with --device cuda:all");
    if (run.plan.settings.device == "cpu") require_cpu_settings(run.plan.settings);
    if (!options.again) reason_to_start_anew(options.output, run.plan);
    return {run.plan.settings, run.jobs, most_threads(run.plan.grid)};
  } catch (const LoadError& error) {
    const Spec spec = make_spec(options);
    if (spec.settings.device == "cpu" || !may_want_a_gpu(error)) throw;
    if (!spec.case_file.empty()) read_input_file(spec.case_file);
    TaskSize size{spec.settings, parse_jobs(options.jobs), threads_asked(spec)};
    const std::string exception = exception_in(error.what());
    tell(fmt::format(
        "warning: {} does not load here, perhaps for want of a GPU ({}). Checking it, its axes and "
        "any earlier run in {} is left to the tasks",
        spec.definition.file(), exception.empty() ? first_line(error.what(), 200) : exception,
        options.output));
    return size;
  }
}

}  // namespace

int submit(const SubmitOptions& options) {
  const RunOptions& run = options.run;
  if (run.output.empty())
    throw InputError("submit needs a directory that every node can write; add -o DIR");
  Submission submission{.run = own_command(),
                        .working_directory = fs::current_path(),
                        .output = fs::absolute(run.output),
                        .shards = parse_count("--shards", options.shards, 1, max_shards),
                        .options = split_options(options.sbatch)};
  submission.run.emplace_back(run.over ? "tune" : "run");
  append(submission.run, options.run_arguments);
  const auto [settings, jobs, threads] = check_before_queueing(run);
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
  submission.cpus = fit_cpus(*sbatch, submission, tasks);
  if (run.again) {  // Here, since a task that is requeued must resume.
    const Descriptor lock = lock_version(run.output, /*alone=*/true);
    start_anew(run.output);
  }

  const std::string array =
      queue({*sbatch}, array_script(submission), tasks, "Check the --sbatch options");
  const std::string last =
      queue({*sbatch, "--dependency=afterany:" + array}, export_script(submission),
            submission.output / "export.sbatch",
            fmt::format("Job {} is queued all the same; when it ends, run `ksweep export`", array));
  print(fmt::format("Job {} runs the shards, and job {} then writes {}\n", array, last,
                    (fs::path{run.output} / "results.pth").string()));
  return 0;
}

}  // namespace ksweep::cli
