#include "harness/sweep/statement_check.h"

#include "harness/checking/partners.h"
#include "harness/core/text.h"
#include "harness/sweep/run_cases.h"

namespace ksweep {
namespace {

Partners::Roster roster_of(const Plan& plan) {
  const auto statement = [&plan](std::size_t index) {
    return text_of(plan.grid.at(index), "stmt");
  };
  const auto is_reference = [&plan, statement](std::size_t index) {
    return contains(plan.definition.references, statement(index));
  };
  const auto relation = [&plan, is_reference](std::size_t index, std::size_t other) {
    using enum Partners::Relation;
    if (plan.grid.first_along({"stmt"}, index) != plan.grid.first_along({"stmt"}, other))
      return none;
    return is_reference(other) && !is_reference(index) ? reference : partner;
  };
  return {relation, is_reference, [statement](std::size_t index, std::size_t /*other*/) {
            return "'" + label(statement(index), 40) + "'";
          }};
}

}  // namespace

void keep_first_verdict(Record& record, std::size_t index, const Recorder& recorder) {
  if (record.replicate == 0 || record.outcome != Outcome::ok) return;
  if (const auto verdict = verdict_of_partners(recorder.find(index, {}).value_or(record)))
    replace_verdict(record, *verdict);
}

void check_statements(const Cell& cell, Recorder& recorder, Pool& pool) {
  const Plan& plan = recorder.plan();
  const Dimension* const statements = plan.grid.find("stmt");
  if (plan.definition.statements.empty() || statements->values.size() < 2) return;
  const Cell timed = filter(cell, [&](std::size_t index) {
    return recorder.find(index, {}).value().outcome == Outcome::ok;
  });
  if (std::ranges::all_of(timed, [&](std::size_t index) {
        return verdict_of_partners(recorder.find(index, {}).value()).has_value();
      }))
    return;

  Partners partners{roster_of(plan)};
  const JobMaker jobs{plan};
  for (const std::size_t index : timed) {
    Arm arm{.job = jobs.make(plan.grid.at(index))};
    arm.job.request.examines = true;
    arm.worker = &pool.worker(environment_of(arm.job.point));
    if (plan.settings.isolate && !arm.worker->is_fresh()) arm.worker->stop();
    arm.check = [&](const protocol::Prepare& request, const Exchange& exchange,
                    const CheckOptions& options) {
      partners.examine(index, request, exchange, options);
      return Verdict{};
    };
    check_untimed(arm, plan.settings);
  }
  for (const std::size_t index : partners.take_news()) {
    for (Record record : recorder.records_of(index)) {
      if (record.timing && replace_verdict(record, partners.verdict(index)))
        recorder.commit(index, std::move(record));
    }
  }
}

}  // namespace ksweep
