#include "harness/sweep/cell_runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/cases/settings.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/report/trace_report.h"
#include "harness/sweep/run_cases.h"

namespace ksweep {

CellRunner::CellRunner(Recorder& recorder, Pool& pool)
    : recorder_(&recorder),
      pool_(&pool),
      plan_(&recorder.plan()),
      settings_(plan_->settings),
      arm_axes_(arm_axes(*plan_)),
      jobs_(*plan_) {}

Case CellRunner::arm_of(std::size_t index) const { return only(plan_->grid.at(index), arm_axes_); }

std::vector<CellRunner::Group> CellRunner::groups_of(const Cell& cell) const {
  std::vector<Group> groups =
      group_along(plan_->grid, plan_->grid.with_owned(settings_.compare), cell);
  // Those that held a cell back before go first, which spares the others a second timing.
  const auto limits = [this](std::size_t index) {
    return !limiting_arms_.empty() && limiting_arms_.contains(arm_of(index));
  };
  std::ranges::sort(groups, {}, [&](const Group& group) {
    return std::pair{std::ranges::none_of(group, limits), group[0]};
  });
  return groups;
}

void CellRunner::lower(MethodLimit& limit, std::size_t index, const Measurement& timing) {
  const bool lowers = timing.timed_by < limit.method && pool_->is_gpu();
  if (lowers)
    limit.lower_to(timing.timed_by, "timed as " + label(to_text(arm_of(index)), 60) + " must be");
  const bool lengthens = limit.hold > Nanos{} && timing.hold > limit.hold;
  if (lowers || lengthens || (timing.one_by_one && !limit.per_call))
    limiting_arms_.insert(arm_of(index));
  limit.hold = std::max(limit.hold, timing.hold);
  limit.per_call = limit.per_call || timing.one_by_one;
}

void CellRunner::run(const Cell& cell, std::int64_t replicate) {
  MethodLimit limit{.method = settings_.method};
  std::map<std::size_t, std::optional<MethodLimit>> methods;  // Empty for a case that has failed.
  const auto observe = [&](std::size_t index, const Record& record) {
    const Measurement* const timing = valid_timing(record);
    methods[index].reset();
    if (timing == nullptr) return;
    methods[index] = {timing->timed_by, "",
                      timing->one_by_one || is_cold(plan_->grid.expand(record.point)),
                      timing->hold};
    lower(limit, index, *timing);
  };
  for (const std::size_t index : cell) {
    if (const auto known = recorder_->find(index, replicate)) observe(index, *known);
  }
  const auto is_due = [&](const Group& group) {
    return std::ranges::any_of(group, [&](std::size_t index) {
      if (!methods.contains(index)) return true;
      const std::optional<MethodLimit>& used = methods[index];
      // A case that an earlier command timed has no known hold.
      return used && (used->method > limit.method || (limit.per_call && !used->per_call) ||
                      (used->hold > Nanos{} && used->hold < limit.hold));
    });
  };
  const std::vector<Group> groups = groups_of(cell);
  for (auto next = std::ranges::find_if(groups, is_due); next != groups.end();
       next = std::ranges::find_if(groups, is_due)) {
    const Group living = filter(
        *next, [&](std::size_t index) { return !methods.contains(index) || methods[index]; });
    for (auto& [index, record] : decide(living, limit, replicate)) {
      explain(record, 0);
      observe(index, record);
      recorder_->commit(index, std::move(record));
    }
  }
}

std::map<std::size_t, Record> CellRunner::run_once(const Group& group, const Settings& settings,
                                                   std::int64_t replicate) {
  settings_ = settings;
  std::map<std::size_t, Record> records = decide(group, {.method = settings.method}, replicate);
  for (auto& [index, record] : records) explain(record, stage::confirmation);
  return records;
}

void CellRunner::assign_slots(const Group& group) {
  constexpr int stride = 16;
  const Dimension* const arms = plan_->grid.find(settings_.compare);
  const auto added = keys_of(plan_->definition.impls);
  std::map<std::pair<std::string, int>, int> users;  // Of each first slot, in each environment.
  slots_.clear();
  for (const std::size_t index : group) {
    const Case point = plan_->grid.at(index);
    const auto own = std::ranges::find(added, text_of(point, "impl"));
    // Added impls never share a process. Past a few of them, they take turns to start one.
    int slot = own == added.end() ? 0 : 1 + static_cast<int>((own - added.begin()) % 7);
    if (arms != nullptr && arms->name != "env" && !settings_.tuning) {
      slot = static_cast<int>(std::ranges::find(arms->values, *find_value(point, arms->name)) -
                              arms->values.begin());
    }
    slots_[point] = slot + (stride * users[{environment_of(point), slot}]++);
  }
}

Worker& CellRunner::worker_for(const Case& point) {
  return pool_->worker(environment_of(point), slots_.at(point));
}

std::optional<Record> CellRunner::without_running(const Case& point) {
  if (const std::string environment = environment_of(point);
      !pool_->environments().contains(environment)) {
    return Record{.point = point,
                  .outcome = Outcome::error,
                  .stage = "start",
                  .evidence = pool_->refusals().at(environment)};
  }
  return recorder_->with_pruner([&](const Pruner& pruner) { return pruner.infer(point); });
}

std::map<std::size_t, Record> CellRunner::decide(const Group& group, const MethodLimit& limit,
                                                 std::int64_t replicate) {
  assign_slots(group);
  std::map<std::size_t, Record> records;
  std::vector<Case> points;
  std::vector<bool> reused;
  for (const std::size_t index : group) {
    const Case point = plan_->grid.at(index);
    if (auto known = without_running(point)) {
      records[index] = *std::move(known);
      continue;
    }
    Worker& worker = worker_for(point);
    if (settings_.isolate && !worker.is_fresh()) worker.stop();
    points.push_back(point);
    reused.push_back(!worker.is_fresh());
  }
  std::vector<Record> tried = attempt(points, limit, (group[0] << 16U) + replicate);
  for (std::size_t i = 0; i < tried.size(); ++i) {
    Record& record = tried[i];
    // An earlier case may have leaked, fragmented or corrupted this worker's memory, and the other
    // arms have taken some.
    const bool crowded = points.size() > 1 && record.outcome == Outcome::oom;
    const bool lacked_memory = record.outcome == Outcome::oom || record.check_lacked_memory;
    const bool new_error =
        record.outcome == Outcome::error && !confirmed_errors_.contains(record.evidence);
    const bool confirms =
        crowded || (reused[i] && (lacked_memory || new_error || record.outcome == Outcome::crash));
    if (confirms) record = confirm(record, limit, crowded);
    if (record.outcome == Outcome::error) confirmed_errors_.insert(record.evidence);
    // A GPU that takes no new worker was lost, which is not the fault of the case that met it.
    if (pool_->device() != "cpu" && record.outcome != Outcome::ok)
      worker_for(record.point).ensure_started();
    record.device = pool_->device();
    record.sources = worker_for(record.point).take_sources();
    const std::size_t index = *plan_->grid.index_of(record.point);
    records[index] = std::move(record);
  }
  for (auto& [index, record] : records) {
    recorder_->require_same_code(record.sources);
    record.replicate = replicate;
  }
  return records;
}

Record CellRunner::confirm(const Record& failure, const MethodLimit& limit, bool crowded) {
  if (failure.outcome == Outcome::oom || failure.check_lacked_memory) pool_->stop();
  worker_for(failure.point).stop();
  Record second = attempt({failure.point}, limit, 0).at(0);
  second.wall += failure.wall;
  if (second.outcome == Outcome::ok && !failure.check_lacked_memory) {
    const std::string text = fmt::format(
        fmt::runtime(crowded ? "timed alone, after {} beside the other arms: {}"
                             : "passed in a fresh worker, after {} in a reused one: {}"),
        to_text(failure.outcome), first_line(failure.evidence, 200));
    second.findings.insert(second.findings.begin(),
                           crowded ? finding("timed alone", text) : finding("fresh worker", text));
  }
  return second;
}

std::vector<Record> CellRunner::attempt(const std::vector<Case>& points, const MethodLimit& limit,
                                        std::uint64_t seed) {
  for (const Case& point : points) {
    if (points.size() > 1 && !pool_->takes_one_process()) worker_for(point).ensure_started();
  }
  if (points.size() > 1 && pool_->takes_one_process()) return attempt_apart(points, limit);
  std::vector<Arm> arms;
  std::vector<bool> primed;
  for (const Case& point : points) {
    // Under --isolate every case pays for start-up alike, and the pruner sees how much.
    primed.push_back(settings_.isolate || prime(point));
    arms.push_back({&worker_for(point), jobs_.make(point)});
    arms.back().job.request.digest = arms.back().job.request.digest && settings_.checks;
  }
  std::vector<Record> records = run_cases(arms, settings_, limit, pool_->monitor(), seed);
  for (std::size_t i = 0; i < records.size(); ++i) {
    records[i].conclusive = recorder_->with_pruner(
        [&](const Pruner& pruner) { return pruner.is_conclusive(records[i], primed[i]); });
  }
  return records;
}

std::vector<Record> CellRunner::attempt_apart(const std::vector<Case>& points,
                                              const MethodLimit& limit) {
  std::vector<Record> records;
  for (const Case& point : points) {
    Record& record = records.emplace_back(attempt({point}, limit, 0).at(0));
    if (!record.timing) continue;
    record.timing->rounds_ns.clear();
    record.findings.push_back(finding("not interleaved", "the GPU takes one process at a time"));
  }
  return records;
}

/// Whether the worker has paid the one-off costs of this case's series.
bool CellRunner::prime(const Case& point) {
  const std::optional<Case> primer =
      recorder_->with_pruner([&](const Pruner& pruner) { return pruner.primer(point); });
  if (!primer) return false;
  Worker& worker = worker_for(point);
  std::size_t& generation = primed_in_[*primer];
  if (generation == worker.generation()) return true;
  if (!warm_up_case(worker, jobs_.make(*primer), settings_)) return false;
  generation = worker.generation();
  return true;
}

profiling::Trace CellRunner::trace(const Case& point) {
  try {
    Worker& tracer = pool_->worker(environment_of(point), Pool::tracing_slot);
    profiling::Trace trace = profile_case(tracer, jobs_.make(point), settings_.timeout);
    if (settings_.isolate) tracer.stop();
    return trace;
  } catch (const WorkerUnavailable& error) {  // The case has its time all the same.
    return {.status = profiling::Trace::Status::unavailable,
            .reason = first_line(error.what(), 200)};
  }
}

/// Only the first replicate is explained.
void CellRunner::explain(Record& record, std::int64_t first_replicate) {
  if (record.outcome != Outcome::ok || record.replicate != first_replicate) return;
  pool_->peaks().add_to(record, plan_->grid.expand(record.point), worker_for(record.point),
                        settings_.method);
  if (settings_.trace) add_trace(record, trace(record.point));
  if (settings_.counters) pool_->count(record);
}

}  // namespace ksweep
