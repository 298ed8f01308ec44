#include "harness/supervisor/cell_runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/core/text.h"
#include "harness/results/trace_report.h"
#include "harness/supervisor/explain.h"

namespace ksweep {

CellRunner::CellRunner(Ledger& ledger, Station& station)
    : ledger_(&ledger),
      station_(&station),
      plan_(&ledger.plan()),
      arm_axes_(arm_axes(*plan_)),
      jobs_(*plan_) {}

Case CellRunner::arm_of(std::size_t index) const {
  Case point = plan_->grid.at(index);
  std::erase_if(
      point, [this](const auto& entry) { return std::ranges::count(arm_axes_, entry.first) == 0; });
  return point;
}

std::vector<CellRunner::Group> CellRunner::groups_of(const Cell& cell) const {
  std::vector<Group> groups = group_along(plan_->grid, {plan_->settings.compare}, cell);
  // Those that held a cell back before go first, which spares the others a second timing.
  const auto lags = [this](std::size_t index) {
    return !laggards_.empty() && laggards_.contains(arm_of(index));
  };
  std::ranges::sort(groups, {}, [&](const Group& group) {
    return std::pair{std::ranges::none_of(group, lags), group[0]};
  });
  return groups;
}

void CellRunner::run(const Cell& cell, std::int64_t replicate) {
  Ceiling ceiling{.method = plan_->settings.method};
  std::map<std::size_t, std::optional<Method>> methods;  // Empty for a case that has failed.
  const auto observe = [&](std::size_t index, const Record& record) {
    const std::optional<Method> method = methods[index] = method_of(record);
    if (!method || *method >= ceiling.method || !station_->is_gpu()) return;
    ceiling = {*method, "timed as " + first_line(to_text(arm_of(index)), 60) + " must be"};
    laggards_.insert(arm_of(index));
  };
  for (const std::size_t index : cell) {
    if (const auto known = ledger_->find(index, replicate)) observe(index, *known);
  }
  const auto is_due = [&](const Group& group) {
    return std::ranges::any_of(group, [&](std::size_t index) {
      return !methods.contains(index) || methods[index] > ceiling.method;
    });
  };
  const std::vector<Group> groups = groups_of(cell);
  for (auto next = std::ranges::find_if(groups, is_due); next != groups.end();
       next = std::ranges::find_if(groups, is_due)) {
    Group living = *next;
    std::erase_if(living,
                  [&](std::size_t index) { return methods.contains(index) && !methods[index]; });
    for (auto& [index, record] : decide(living, ceiling, replicate)) {
      record.replicate = replicate;
      explain(record);
      observe(index, record);
      ledger_->commit(index, std::move(record));
    }
  }
}

Lease& CellRunner::lease_for(const Case& point) {
  const Dimension* const arms = plan_->grid.find(plan_->settings.compare);
  if (arms == nullptr || arms->name == "env") return station_->lease(environment_of(point));
  const auto seat =
      std::ranges::find(arms->values, *find_value(point, arms->name)) - arms->values.begin();
  return station_->lease(environment_of(point), static_cast<int>(seat));
}

std::optional<Record> CellRunner::foregone(const Case& point) {
  if (const std::string environment = environment_of(point);
      !station_->environments().contains(environment)) {
    return Record{.point = point,
                  .outcome = Outcome::error,
                  .stage = "start",
                  .evidence = station_->refusals().at(environment)};
  }
  return ledger_->with_pruner([&](const Pruner& pruner) { return pruner.infer(point); });
}

std::map<std::size_t, Record> CellRunner::decide(const Group& group, const Ceiling& ceiling,
                                                 std::int64_t replicate) {
  std::map<std::size_t, Record> records;
  std::vector<Case> points;
  std::vector<bool> reused;
  for (const std::size_t index : group) {
    const Case point = plan_->grid.at(index);
    if (auto known = foregone(point)) {
      records[index] = *std::move(known);
      continue;
    }
    Lease& lease = lease_for(point);
    if (plan_->settings.isolate && !lease.is_fresh()) lease.retire();
    points.push_back(point);
    reused.push_back(!lease.is_fresh());
  }
  std::vector<Record> tried = attempt(points, ceiling, (group[0] << 16U) + replicate);
  for (std::size_t i = 0; i < tried.size(); ++i) {
    Record& record = tried[i];
    // An earlier case may have leaked, fragmented or corrupted this worker's memory, and the other
    // arms have taken some.
    const bool crowded = points.size() > 1 && record.outcome == Outcome::oom;
    if (crowded ||
        (reused[i] && (record.outcome == Outcome::oom || record.outcome == Outcome::crash))) {
      record = confirm(record, ceiling, crowded);
    }
    // A GPU that takes no new worker was lost, which is not the fault of the case that met it.
    if (station_->device() != "cpu" && record.outcome != Outcome::ok)
      lease_for(record.point).revive();
    record.device = station_->device();
    const std::size_t index = *plan_->grid.index_of(record.point);
    records[index] = std::move(record);
  }
  return records;
}

Record CellRunner::confirm(const Record& failure, const Ceiling& ceiling, bool crowded) {
  if (failure.outcome == Outcome::oom) station_->retire();
  lease_for(failure.point).retire();
  Record second = attempt({failure.point}, ceiling, 0).at(0);
  second.wall += failure.wall;
  if (second.outcome == Outcome::ok && second.evidence.empty()) {
    second.evidence = fmt::format(
        fmt::runtime(crowded ? "timed alone, after {} beside the other arms: {}"
                             : "passed in a fresh worker, after {} in a reused one: {}"),
        to_text(failure.outcome), first_line(failure.evidence, 200));
  }
  return second;
}

std::vector<Record> CellRunner::attempt(const std::vector<Case>& points, const Ceiling& ceiling,
                                        std::uint64_t seed) {
  for (const Case& point : points) {
    if (points.size() > 1 && !station_->takes_one_process()) lease_for(point).revive();
  }
  if (points.size() > 1 && station_->takes_one_process()) return attempt_apart(points, ceiling);
  std::vector<Entrant> entrants;
  std::vector<bool> primed;
  for (const Case& point : points) {
    // Under --isolate every case pays for start-up alike, and the pruner sees how much.
    primed.push_back(plan_->settings.isolate || prime(point));
    entrants.push_back({&lease_for(point), jobs_.make(point)});
  }
  std::vector<Record> records =
      attempt_in_turns(entrants, plan_->settings, ceiling, station_->monitor(), seed);
  for (std::size_t i = 0; i < records.size(); ++i) {
    records[i].conclusive = ledger_->with_pruner(
        [&](const Pruner& pruner) { return pruner.is_conclusive(records[i], primed[i]); });
  }
  return records;
}

std::vector<Record> CellRunner::attempt_apart(const std::vector<Case>& points,
                                              const Ceiling& ceiling) {
  std::vector<Record> records;
  for (const Case& point : points) {
    Record& record = records.emplace_back(attempt({point}, ceiling, 0).at(0));
    if (!record.measurement) continue;
    record.measurement->rounds_ns.clear();
    record.remarks.emplace_back("not interleaved, since the GPU takes one process at a time");
  }
  return records;
}

/// Whether the worker has paid the one-off costs of this case's series.
bool CellRunner::prime(const Case& point) {
  const std::optional<Case> primer =
      ledger_->with_pruner([&](const Pruner& pruner) { return pruner.primer(point); });
  if (!primer) return false;
  Lease& lease = lease_for(point);
  std::size_t& generation = primed_in_[*primer];
  if (generation == lease.generation()) return true;
  if (!rehearse_case(lease, jobs_.make(*primer), plan_->settings)) return false;
  generation = lease.generation();
  return true;
}

profiling::Trace CellRunner::trace(const Case& point) {
  try {
    Lease& tracer = station_->lease(environment_of(point), Station::tracing_seat);
    profiling::Trace trace = profile_case(tracer, jobs_.make(point), plan_->settings.timeout);
    if (plan_->settings.isolate) tracer.retire();
    return trace;
  } catch (const WorkerUnavailable& error) {  // The case has its time all the same.
    return {.status = profiling::Trace::Status::unavailable,
            .reason = first_line(error.what(), 200)};
  }
}

/// Only the first replicate is explained.
void CellRunner::explain(Record& record) {
  const Settings& settings = plan_->settings;
  if (record.outcome != Outcome::ok || record.replicate > 0) return;
  station_->peaks().add_to(record, plan_->grid.expand(record.point), lease_for(record.point),
                           settings.method);
  if (settings.trace) add_trace(record, trace(record.point));
  if (settings.counters) station_->count(record);
}

}  // namespace ksweep
