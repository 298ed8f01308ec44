#include "harness/sweep/cell_runner.h"

#include <algorithm>

#include "harness/cases/settings.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/sweep/statement_check.h"

namespace ksweep {

CellRunner::CellRunner(Recorder& recorder, Pool& pool, std::string reference_store)
    : recorder_(&recorder),
      pool_(&pool),
      plan_(&recorder.plan()),
      arm_axes_(arm_axes(*plan_)),
      groups_(recorder, pool, std::move(reference_store)) {}

Case CellRunner::arm_of(std::size_t index) const { return only(plan_->grid.at(index), arm_axes_); }

std::vector<Group> CellRunner::groups_of(const Cell& cell) const {
  std::vector<Group> groups =
      group_along(plan_->grid, plan_->grid.with_owned(plan_->settings.compare), cell);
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
  if (lowers || lengthens || (timing.one_by_one && !limit.per_call) ||
      (timing.flushed_instead && !limit.flushes))
    limiting_arms_.insert(arm_of(index));
  limit.hold = std::max(limit.hold, timing.hold);
  limit.per_call = limit.per_call || timing.one_by_one;
  limit.flushes = limit.flushes || timing.flushed_instead;
}

void CellRunner::run(const Cell& cell, std::int64_t replicate) {
  const Turn turn{.replicate = replicate};
  MethodLimit limit{.method = plan_->settings.method};
  std::map<std::size_t, std::optional<MethodLimit>> methods;  // Empty for a case that has failed.
  const auto observe = [&](std::size_t index, const Record& record) {
    const Measurement* const timing = valid_timing(record);
    methods[index].reset();
    if (timing == nullptr) return;
    const Case point = plan_->grid.expand(record.point);
    methods[index] = {.method = timing->timed_by,
                      .per_call = timing->one_by_one || timing->flushed_instead || is_cold(point),
                      .hold = timing->hold,
                      .flushes = timing->flushed_instead || !is_rotated(point)};
    lower(limit, index, *timing);
  };
  for (const std::size_t index : cell) {
    if (const auto known = recorder_->find(index, turn)) observe(index, *known);
  }
  const auto is_due = [&](const Group& group) {
    return std::ranges::any_of(group, [&](std::size_t index) {
      if (!methods.contains(index)) return true;
      const std::optional<MethodLimit>& used = methods[index];
      // A case that an earlier command timed has no known hold.
      return used && (used->method > limit.method || (limit.per_call && !used->per_call) ||
                      (limit.flushes && !used->flushes) ||
                      (used->hold > Nanos{} && used->hold < limit.hold));
    });
  };
  const std::vector<Group> groups = groups_of(cell);
  for (auto next = std::ranges::find_if(groups, is_due); next != groups.end();
       next = std::ranges::find_if(groups, is_due)) {
    const Group living = filter(
        *next, [&](std::size_t index) { return !methods.contains(index) || methods[index]; });
    for (auto& [index, record] : groups_.run(living, plan_->settings, limit, turn)) {
      keep_first_verdict(record, index, *recorder_);
      observe(index, record);
      recorder_->commit(index, std::move(record));
    }
  }
  if (replicate == 0) check_statements(cell, *recorder_, *pool_);
}

std::map<std::size_t, Record> CellRunner::run_once(const Group& group, const Settings& settings,
                                                   Turn turn, const ArmChange& change) {
  return groups_.run(group, settings, {.method = settings.method}, turn, change);
}

}  // namespace ksweep
