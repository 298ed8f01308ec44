#include "harness/worker/replay.h"

#include <fmt/format.h>

#include <chrono>
#include <cstdio>

#include "harness/core/errors.h"
#include "harness/results/journal.h"
#include "harness/results/report.h"
#include "harness/supervisor/attempt.h"
#include "harness/worker/service.h"

namespace ksweep {
namespace {

class InProcessWorker final : public Worker {
 public:
  Response call(const protocol::Request& request, Nanos /*limit*/) override {
    const auto start = std::chrono::steady_clock::now();
    protocol::Reply reply = service_.handle(request);
    return {.reply = std::move(reply), .elapsed = std::chrono::steady_clock::now() - start};
  }

 private:
  Service service_;
};

Grid grid_of(const Case& point) {
  std::vector<Dimension> dimensions;
  for (const auto& [axis, value] : point) dimensions.push_back({.name = axis, .values = {value}});
  return Grid{std::move(dimensions)};
}

}  // namespace

int replay_case(const std::string& plugin, const std::string& directory,
                const std::string& selection) {
  std::optional<Results> stored = read_journals(directory, Samples::drop).results;
  if (!stored) throw InputError(directory + " holds no journal");
  Header header = std::move(stored->header);
  const Case point = select_case(header.plan.grid, selection);
  Settings settings = header.plan.settings;
  settings.timeout = std::chrono::years{1};

  Lease lease{[] { return std::make_unique<InProcessWorker>(); },
              {.source = plugin,
               .scenario = header.plan.scenario,
               .device = header.provenance["device"],
               .memory_limit_bytes = settings.memory_limit_bytes}};
  for (const std::string& change : differences(header.provenance, lease.ready().provenance)) {
    fmt::print(stderr, "warning: since the run, {}\n", change);
  }
  const Record record = attempt_case(lease, point, settings);

  header.plan.grid = grid_of(point);
  header.provenance = lease.ready().provenance;
  Table table = make_report({.header = std::move(header), .records = {{0, record}}});
  table.footer.clear();
  if (!record.evidence.empty()) table.footer.push_back(record.evidence);
  fmt::print("{}", render_text(table, Colour::off));
  return is_fault(record.outcome) ? 1 : 0;
}

}  // namespace ksweep
