#include <fmt/format.h>
#include <sys/wait.h>

#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/cli/stored_case.h"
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

/// The tools of compute-sanitizer.
constexpr std::array sanitizers{"memcheck", "racecheck", "initcheck", "synccheck"};

int print_trace(StoredCase& stored, const ProfileOptions& options, const fs::path& report) {
  const Header& header = stored.header();
  const Case& point = stored.point();
  const Definition definition = locate_again(header);
  const Settings settings = settings_of(header, options.device);
  Worker worker{launcher_of(worker_command(definition, environment_of(point))),
                worker_options(definition, settings, environment_of(point))};
  warn_of_changes(header, point, worker.ready().provenance);
  const profiling::Trace trace =
      profile_case(worker, stored.arm_on(worker, settings).job, settings.timeout);
  if (trace.status == profiling::Trace::Status::unavailable)
    throw MachineError("the trace is unavailable: " + trace.reason);
  const std::string title =
      header.plan.scenario + " " +
      to_text(header.plan.definition.script ? header.plan.grid.expand(point) : point);
  Table table = make_trace_table(trace);
  table.heading = {first_line(title, 200) + " " + describe_device(worker.ready().provenance)};
  print(table);
  replace_file(report, to_trace_events(trace, table.heading[0]));
  tell(fmt::format("Saved {}, which ui.perfetto.dev opens", report.string()));
  return 0;
}

/// Also says whether it has written its report.
std::pair<Finished, bool> run_tool(const Command& command, const fs::path& report) {
  std::error_code absent;
  const auto before = fs::last_write_time(report, absent);
  Finished run = run_program(command, {.aloud = true});
  return {std::move(run), fs::last_write_time(report, absent) != before};
}

int run_nsight(const std::string& tool, const Command& command, const fs::path& report) {
  const auto [run, reported] = run_tool(command, report);
  if (const profiling::Counts counts = profiling::parse_counters(run.output); counts.denied)
    throw MachineError(counts.why_missing);
  if (run.status != 0 || !reported)
    throw MachineError(tool + " failed or wrote no report; its messages are above");
  tell("Saved " + report.string());
  return 0;
}

/// An error that the sanitizer finds is the case's fault, as is a failure of the case itself.
int run_sanitizer(const std::string& tool, const Command& command, const fs::path& report) {
  const auto [run, reported] = run_tool(command, report);
  if (reported) print(read_file(report));
  const int status = run.status && WIFEXITED(*run.status) ? WEXITSTATUS(*run.status) : -1;
  if (!reported || (status != 0 && status != 1))
    throw MachineError(
        "{} could not check the case to its end. Any messages of its own are above, and `ksweep "
        "replay` shows whether the case runs without it",
        tool);
  tell("Saved " + report.string());
  return status;
}

Command words_of_tool(const std::string& tool, const fs::path& report, bool cold) {
  if (contains(sanitizers, tool)) return profiling::sanitizer_report(tool, report);
  return tool == "ncu" ? profiling::ncu_report(report, cold) : profiling::nsys_report(report);
}

}  // namespace

int profile(const ProfileOptions& options) {
  const std::string& tool = options.tool;
  const std::map<std::string, std::string> extensions{
      {"trace", ".json"}, {"ncu", ".ncu-rep"}, {"nsys", ".nsys-rep"}};
  require_known(
      "profiler", tool,
      joined<std::string>({"trace", "ncu", "nsys"}, {sanitizers.begin(), sanitizers.end()}));
  const bool sanitizes = contains(sanitizers, tool);
  StoredCase stored{options.directory, options.selection, /*reads_records=*/false};
  const Header& header = stored.header();
  fs::path report = options.output;
  if (report.empty()) {
    report = fs::path{options.directory} / fmt::format("case-{}{}",
                                                       *header.plan.grid.index_of(stored.point()),
                                                       sanitizes ? "." + tool + ".txt" : "");
  }
  if (!sanitizes && report.extension() != extensions.at(tool))
    report += extensions.at(tool);  // As Nsight would.

  if (!options.dry_run &&
      (fs::is_directory(report) || !fs::is_directory(fs::absolute(report).parent_path())))
    throw InputError("cannot write {}; give -o a file in a directory that exists", report.string());

  if (tool == "trace") {
    if (options.dry_run)
      throw InputError(
          "--dry-run prints another program's command; add --with ncu, nsys or memcheck");
    return print_trace(stored, options, report);
  }
  if (settings_of(header, options.device).device == "cpu") {
    const std::string mismatch =
        tool + " profiles a GPU, and this case runs on the CPU; use --with trace, or --device cuda";
    if (!options.dry_run) throw InputError(mismatch);
    tell("warning: " + mismatch);
  }
  Command command =
      joined(words_of_tool(tool, report, stored.is_cold()),
             replay_command(options.directory, header.plan.grid, stored.point(), options.device));
  if (!options.dry_run) command[0] = find_nsight(command[0]);
  if (sanitizes) command = with_variables(command, profiling::variables_for_sanitizer());
  if (options.dry_run) {
    print(shell_text(command) + "\n");
    return 0;
  }
  return sanitizes ? run_sanitizer(tool, command, report) : run_nsight(tool, command, report);
}

}  // namespace ksweep::cli
