#include "harness/sweep/group_runner.h"

#include <fmt/format.h>

#include "harness/core/text.h"
#include "harness/sweep/explain.h"
#include "harness/sweep/run_cases.h"

namespace ksweep {

Record after_failure(Record second, const Record& failure, bool crowded) {
  second.wall += failure.wall;
  if (second.outcome == Outcome::ok) {
    const std::string text = fmt::format(
        fmt::runtime(crowded ? "timed alone, after {} beside the other arms: {}"
                             : "passed in a fresh worker, after {} in a reused one: {}"),
        to_text(failure.outcome), first_line(failure.evidence, 200));
    second.findings.insert(second.findings.begin(),
                           crowded ? finding("timed alone", text) : finding("fresh worker", text));
  }
  return second;
}

std::optional<Record> refusal_for(const Case& point, const Pool& pool) {
  const std::string environment = environment_of(point);
  if (pool.environments().contains(environment)) return std::nullopt;
  return Record{.point = point,
                .outcome = Outcome::error,
                .stage = "start",
                .evidence = pool.refusals().at(environment)};
}

std::optional<Record> GroupRunner::without_running(const Case& point) {
  if (auto refusal = refusal_for(point, *pool_)) return refusal;
  return recorder_->with_pruner([&](const Pruner& pruner) { return pruner.infer(point); });
}

std::map<std::size_t, Record> GroupRunner::run(const Group& group, const Settings& settings,
                                               const MethodLimit& limit, Turn turn,
                                               ArmChange change) {
  settings_ = settings;
  arm_change_ = std::move(change);
  slots_.emplace(*pool_, *plan_, settings, group);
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
  std::vector<Record> tried = attempt(points, limit, (group[0] << 16U) + turn.replicate);
  for (std::size_t i = 0; i < tried.size(); ++i) {
    Record record = settle(std::move(tried[i]), limit, {reused[i], points.size() > 1});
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
    record.tuning_stage = turn.stage;
    record.replicate = turn.replicate;
  }
  // Only the first of the timings that are reported is explained.
  if (turn == Turn{} || turn == Turn{TuningStage::confirmation}) explain_all(records);
  return records;
}

void GroupRunner::explain_all(std::map<std::size_t, Record>& records) {
  for (auto& [index, record] : records) {
    if (record.outcome == Outcome::ok)
      explain(record, jobs_, *plan_, *pool_, worker_for(record.point));
  }
}

// An earlier case may have leaked, fragmented or corrupted the worker's memory, and the other arms
// have taken some.
Record GroupRunner::settle(Record record, const MethodLimit& limit, Company company) {
  const bool crowded = company.other_arms && record.outcome == Outcome::oom;
  // Triton works out what a kernel needs before it launches that, so no earlier case is the cause.
  const bool new_error = record.outcome == Outcome::error &&
                         !confirmed_errors_.contains(record.evidence) &&
                         !record.evidence.starts_with("OutOfResources:");
  const bool is_doubtful =
      new_error || record.outcome == Outcome::oom || record.outcome == Outcome::crash;
  const bool confirms = crowded || (company.earlier_cases && is_doubtful);
  if (confirms) record = confirm(record, limit, crowded);
  if (record.outcome == Outcome::oom && settings_.strict)
    record = without_strict_timing(record, limit);
  return retry_check(std::move(record), limit,
                     !confirms && (company.earlier_cases || company.other_arms));
}

Record GroupRunner::attempt_alone(const Record& first, const MethodLimit& limit,
                                  const Change& change) {
  pool_->stop();
  Record second = attempt({first.point}, limit, 0, change).at(0);
  second.wall += first.wall;
  return second;
}

Record GroupRunner::retry_check(Record record, const MethodLimit& limit, bool had_company) {
  using enum CheckRetry;
  // On the CPU, even its own timed calls may have left holes in the heap.
  if (record.check_retry == alone && (had_company || !pool_->is_gpu()))
    record = check_again(record, limit);
  if (record.check_retry == uncut) record = check_again(record, limit);
  // The reference fitted once, but not in a recheck.
  if (record.check_retry == alone && !record.checked && record.reference_slices > 0)
    record.check_retry = last_resort;
  return record.check_retry == last_resort ? check_again(record, limit) : record;
}

Record GroupRunner::check_again(const Record& first, const MethodLimit& limit) {
  Record second =
      attempt_alone(first, limit, [&](Job& job) { job.check_retry = first.check_retry; });
  const bool is_worse = first.checked && first.check_retry == CheckRetry::alone &&
                        has_finding(second.findings, "check oom");
  if (is_worse || second.outcome == Outcome::oom || second.outcome == Outcome::timeout)
    return first;
  // Unless the check has shown that the first time was not that of the work.
  if (second.timing &&
      has_finding(second.findings, "retimed") == has_finding(first.findings, "retimed"))
    second.timing = first.timing;
  return second;
}

Record GroupRunner::without_strict_timing(const Record& failure, const MethodLimit& limit) {
  Record second = attempt_alone(failure, limit, [](Job& job) {
    job.request.renewal = protocol::Renewal::as_declared;
    job.request.kept_calls = 0;
  });
  second.check_retry = CheckRetry::none;
  if (second.outcome == Outcome::ok && std::exchange(second.checked, false)) {
    second.findings.push_back(
        finding("check oom",
                "check: oom: --check strict needs memory for new values in each timed call, so the "
                "case was timed on repeated values; choose a smaller shape"));
  }
  return second;
}

Record GroupRunner::confirm(const Record& failure, const MethodLimit& limit, bool crowded) {
  if (failure.outcome == Outcome::oom) pool_->stop();
  worker_for(failure.point).stop();
  return after_failure(attempt({failure.point}, limit, 0).at(0), failure, crowded);
}

std::vector<Record> GroupRunner::attempt(const std::vector<Case>& points, const MethodLimit& limit,
                                         std::uint64_t seed, const Change& change) {
  for (const Case& point : points) {
    if (points.size() > 1 && !pool_->takes_one_process()) worker_for(point).ensure_started();
  }
  if (points.size() > 1 && pool_->takes_one_process()) return attempt_apart(points, limit);
  std::vector<Arm> arms;
  std::vector<bool> warmed_up;
  for (const Case& point : points) {
    // Under --isolate every case pays for start-up alike, and the pruner sees how much.
    warmed_up.push_back(settings_.isolate || warm_up(point));
    Job& job = arms.emplace_back(Arm{&worker_for(point), jobs_.make(point)}).job;
    if (arm_change_) arm_change_(arms.back());
    job.request.digest = job.request.digest && settings_.checks;
    job.request.reference_store = reference_store_;
    if (change) change(job);
  }
  std::vector<Record> records = run_cases(arms, settings_, limit, pool_->monitor(), seed);
  for (std::size_t i = 0; i < records.size(); ++i) {
    records[i].conclusive = recorder_->with_pruner(
        [&](const Pruner& pruner) { return pruner.is_conclusive(records[i], warmed_up[i]); });
  }
  return records;
}

std::vector<Record> GroupRunner::attempt_apart(const std::vector<Case>& points,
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

bool GroupRunner::warm_up(const Case& point) {
  const std::optional<Case> first =
      recorder_->with_pruner([&](const Pruner& pruner) { return pruner.warm_up_for(point); });
  if (!first) return false;
  Worker& worker = worker_for(point);
  std::size_t& generation = warmed_up_in_[*first];
  if (generation == worker.generation()) return true;
  if (!warm_up_case(worker, jobs_.make(*first), settings_)) return false;
  generation = worker.generation();
  return true;
}

}  // namespace ksweep
