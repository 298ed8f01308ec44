#include "harness/sweep/recorder.h"

#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/journal/sources.h"
#include "harness/sweep/separate_arms.h"

namespace ksweep {

void require_same_code(const Results& results, const std::vector<Source>& sources) {
  require_separate_arms(results.header.plan.definition, sources);
  for (const Source& source : sources) {
    if (const auto change = find_conflict(results, source))
      throw MachineError("{} during the run; restore it to resume, or add --again", *change);
  }
}

Recorder::Recorder(Results& results, Sink sink)
    : results_(&results), sink_(std::move(sink)), pruner_(results.grid(), plan().settings.timeout) {
  if (!plan().settings.prune) return;
  const Turn first{plan().settings.tuning ? TuningStage::race : TuningStage::none};
  for (const std::size_t index : results.grid().smallest_first()) {
    if (const auto record = find(index, first)) pruner_.observe(*record);
  }
}

std::optional<Record> Recorder::find(std::size_t index, Turn turn) const {
  const std::scoped_lock lock{mutex_};
  const Record* found = nullptr;
  for (const Record* const record : results_->replicates_of(index)) {
    if (record->outcome != Outcome::ok) return *record;
    if (record->turn() == turn) found = record;
  }
  return found == nullptr ? std::nullopt : std::optional{*found};
}

std::vector<Record> Recorder::records_of(std::size_t index) const {
  const std::scoped_lock lock{mutex_};
  return map_each(results_->replicates_of(index), [](const Record* record) { return *record; });
}

void Recorder::require_same_code(const std::vector<Source>& sources) const {
  const std::scoped_lock lock{mutex_};
  ksweep::require_same_code(*results_, sources);
}

void Recorder::commit(std::size_t index, Record record) {
  const std::scoped_lock lock{mutex_};
  record.ended = std::chrono::system_clock::now().time_since_epoch();
  record.revision = results_->header.revision;
  std::erase_if(record.sources,
                [this](const Source& one) { return results_->sources.contains(one); });
  const std::vector<const Record*> known = results_->replicates_of(index);
  sink_(record, contains(known, record.turn(), &Record::turn));
  if (plan().settings.prune && record.turn().is_first()) pruner_.observe(record);
  drop_samples(record);
  results_->add(index, std::move(record));
}

}  // namespace ksweep
