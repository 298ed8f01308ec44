#include "harness/cli/catalog.h"
#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/results/report.h"
#include "harness/supervisor/attempt.h"
#include "harness/supervisor/foreground.h"

namespace ksweep::cli {
namespace {

void print_case(Header header, const Record& record) {
  std::vector<Dimension> dimensions;
  for (const auto& [axis, value] : record.point) dimensions.push_back({axis, {value}});
  header.plan.grid = Grid{std::move(dimensions)};
  Table table = make_report({.header = std::move(header), .records = {{0, record}}});
  table.footer.clear();
  if (!record.evidence.empty()) table.footer.push_back(record.evidence);
  print(table);
}

}  // namespace

int replay(const ReplayOptions& options) {
  Header header = load_run(options.directory).header;
  const Job job = JobMaker{header.plan}.make(select_case(header.plan.grid, options.selection));
  const Subject subject = locate(header.plan.definition, Interrupts{});
  Settings settings = header.plan.settings;
  settings.device = header.provenance["device"];
  settings.timeout = std::chrono::years{1};

  become_worker(subject.command, [&](const Launcher& launcher) {
    Lease lease{launcher, make_hello(subject.target, settings)};
    Provenance provenance = lease.ready().provenance;
    provenance.merge(own_provenance());
    for (const std::string& change : differences(header.provenance, provenance)) {
      tell("warning: since the run, " + change);
    }
    header.provenance = provenance;
    Record record = attempt_case(lease, job, settings);
    record.point = job.request.point;
    print_case(header, record);
    return is_fault(record.outcome) ? 1 : 0;
  });
}

}  // namespace ksweep::cli
