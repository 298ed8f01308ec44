#include <fmt/format.h>

#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/loading/catalog.h"
#include "harness/nsight/nsight.h"
#include "harness/process/programs.h"
#include "harness/report/report.h"
#include "harness/report/trace_report.h"
#include "harness/sweep/run_cases.h"
#include "profiling/nsight/commands.h"
#include "profiling/nsight/counters.h"

namespace ksweep::cli {
namespace {

int print_trace(const Header& header, const Job& job, const ProfileOptions& options,
                const fs::path& report) {
  const Definition definition = locate_again(header);
  Worker worker{launcher_of(worker_command(definition, environment_of(job.point))),
                worker_options(definition, settings_of(header, options.device))};
  warn_of_changes(header, job.point, worker.ready().provenance);
  const profiling::Trace trace = profile_case(worker, job, header.plan.settings.timeout);
  if (trace.status == profiling::Trace::Status::unavailable)
    throw MachineError("the trace is unavailable: " + trace.reason);
  const std::string title = header.plan.scenario + " " + to_text(job.point);
  Table table = make_trace_table(trace);
  table.heading = {first_line(title, 200) + " " + describe_device(worker.ready().provenance)};
  print(table);
  replace_file(report, to_trace_events(trace, table.heading[0]));
  tell(fmt::format("Saved {}, which ui.perfetto.dev opens", report.string()));
  return 0;
}

int run_nsight(Command command, const fs::path& report) {
  const std::string tool = command[0];
  command[0] = find_nsight(tool);
  std::error_code absent;
  const auto before = fs::last_write_time(report, absent);
  const Finished run = run_program(command, {.aloud = true});
  if (const profiling::Counts counts = profiling::parse_counters(run.output); counts.denied)
    throw MachineError(counts.obstacle);
  if (run.status != 0 || fs::last_write_time(report, absent) == before) {
    throw MachineError(tool + " failed or wrote no report; its messages are above");
  }
  tell("Saved " + report.string());
  return 0;
}

}  // namespace

int profile(const ProfileOptions& options) {
  const std::map<std::string, std::string> extensions{
      {"trace", ".json"}, {"ncu", ".ncu-rep"}, {"nsys", ".nsys-rep"}};
  require_known("profiler", options.tool, {"trace", "ncu", "nsys"});
  const Header header = load_header(options.directory);
  const Job job = JobMaker{header.plan}.make(select_case(header.plan.grid, options.selection));
  const std::string& extension = extensions.at(options.tool);
  fs::path report = options.output;
  if (report.empty())
    report =
        fs::path{options.directory} / fmt::format("case-{}", *header.plan.grid.index_of(job.point));
  if (report.extension() != extension) report += extension;  // As Nsight would.

  if (options.tool == "trace") {
    if (options.dry_run)
      throw InputError("--dry-run prints an Nsight command; add --with ncu or --with nsys");
    return print_trace(header, job, options, report);
  }
  Command command =
      options.tool == "ncu" ? profiling::ncu_report(report) : profiling::nsys_report(report);
  append(command, replay_command(options.directory, header.plan.grid, job.point, options.device));
  if (options.dry_run) {
    print(shell_text(command) + "\n");
    return 0;
  }
  if (settings_of(header, options.device).device == "cpu") {
    throw InputError(
        options.tool +
        " profiles a GPU, and this case runs on the CPU; use --with trace, or --device cuda");
  }
  return run_nsight(command, report);
}

}  // namespace ksweep::cli
