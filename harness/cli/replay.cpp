#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/cli/stored_case.h"
#include "harness/loading/catalog.h"
#include "harness/process/foreground.h"
#include "harness/report/report.h"
#include "harness/sweep/run_cases.h"

namespace ksweep::cli {
namespace {

void print_case(Header header, const Record& record) {
  std::vector<Dimension> dimensions;
  for (const auto& [axis, value] : record.point) dimensions.push_back({axis, {value}});
  header.plan.grid = Grid{std::move(dimensions)};
  Table table = make_report({.header = std::move(header), .records = {{0, record}}});
  table.footer.clear();
  if (const std::string text = evidence_of(record); !text.empty()) table.footer.push_back(text);
  print(table);
}

}  // namespace

int replay(const ReplayOptions& options) {
  // A profiler runs `--once` for each pass of each case, so it must not read every case's record.
  StoredCase stored{options.directory, options.selection, /*reads_records=*/!options.once};
  Header header = stored.header();
  const Case point = stored.point();
  const Definition definition = locate_again(header);
  const Command command = worker_command(definition, environment_of(point));
  Settings settings = settings_of(header, options.device);
  const Record earlier = stored.record();
  const Method method =
      valid_timing(earlier) == nullptr ? settings.method : earlier.timing->timed_by;
  settings.tuning.reset();
  header.plan.settings.tuning.reset();
  settings.timeout = std::chrono::years{1};

  become_worker(command, [&](const Launcher& launcher) {
    WorkerOptions start = worker_options(definition, settings, environment_of(point));
    start.hello.loads_libraries = !options.once;  // A sanitizer would check those kernels too.
    Worker worker{launcher, std::move(start)};
    warn_of_changes(header, point, worker.ready().provenance);
    const Arm arm = stored.arm_on(worker, settings);
    if (options.once) {
      const profiling::Trace trace =
          profile_case(worker, arm.job, settings.timeout, /*outside=*/true);
      if (!trace.reason.empty()) tell(trace.reason);
      return trace.reason.empty() ? 0 : 1;
    }
    header.provenance = worker.ready().provenance;
    header.environments.clear();
    Record record = run_cases({arm}, settings, {.method = method}).at(0);
    record.point = header.plan.grid.expand(point);
    print_case(header, record);
    // Other arms or configurations may have been its check.
    if (earlier.outcome == Outcome::wrong && record.outcome == Outcome::ok && !record.checked)
      tell("In the run it was wrong: " + earlier.evidence);
    return is_fault(record.outcome) ? 1 : 0;
  });
}

}  // namespace ksweep::cli
