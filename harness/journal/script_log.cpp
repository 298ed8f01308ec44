#include "harness/journal/script_log.h"

#include "harness/cases/script_grid.h"
#include "harness/core/ranges.h"

namespace ksweep {

void ScriptLog::add(ScriptNote note) {
  sources_.insert(note.sources.begin(), note.sources.end());
  const Nanos written = note.written;
  notes_.emplace(written, std::move(note));
}

void ScriptLog::add(Record record) {
  for (Source& source : std::exchange(record.sources, {})) sources_.insert(std::move(source));
  Record& known = records_[{record.timer_call, environment_of(record.point)}][record.replicate];
  // Within a journal the last line is the latest, whatever the clock said.
  if (known.revision == record.revision || known.ended <= record.ended) known = std::move(record);
}

Listing ScriptLog::listing() const {
  Listing whole;
  for (const auto& [written, note] : notes_) {
    for (const auto& [key, site] : note.listing.sites) whole.sites[key] = site;
    whole.arm_axis = note.listing.arm_axis;
    whole.is_whole = whole.is_whole || note.listing.is_whole;
  }
  return whole;
}

const ScriptLog::Replicates& ScriptLog::replicates_of(const TimerCall& call,
                                                      const std::string& environment) const {
  static const Replicates none;
  const auto found = records_.find({call, environment});
  const bool is_there = found != records_.end() && !found->second.empty() &&
                        found->second.begin()->second.outcome != Outcome::pending;
  return is_there ? found->second : none;
}

void ScriptLog::drop_if(const std::function<bool(const Record&)>& is_dropped) {
  for (auto& [key, replicates] : records_)
    std::erase_if(replicates, [&](const auto& entry) { return is_dropped(entry.second); });
}

Results ScriptLog::results(Header header) const {
  const Listing known = listing();
  const std::vector<std::string> environments = header.plan.definition.environment_names();
  // A damaged line may have held a site's labels.
  auto cases = filter(keys_of(records_), [&](const auto& key) {
    return known.sites.contains(key.first.site) && !replicates_of(key.first, key.second).empty();
  });
  sort_by(cases, [&](const auto& key) {
    return std::tuple{std::ranges::find(environments, key.second) - environments.begin(),
                      known.sites.at(key.first.site).position, key.first.number};
  });
  const bool has_calls =
      std::ranges::any_of(cases, [](const auto& key) { return key.first.number > 1; });
  const std::vector<Case> rows = map_each(cases, [&](const auto& key) {
    Case row = known.sites.at(key.first.site).labels;
    if (has_calls) row.emplace_back(call_axis, key.first.number);
    if (!key.second.empty()) row.emplace_back("env", key.second);
    return row;
  });

  Results results{.header = std::move(header)};
  results.awaits_script = notes_.empty() || !notes_.rbegin()->second.has_ended;
  for (const Source& source : sources_) results.sources.emplace(source, 0);
  if (rows.empty()) return results;
  ScriptGrid made = make_script_grid(rows, known.arm_axis);
  results.header.plan.grid = std::move(made.grid);
  results.header.plan.script_arms = known.arm_axis;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (auto [replicate, record] : records_.at(cases[row])) {
      record.point = results.grid().at(made.indices[row]);
      results.add(made.indices[row], std::move(record));
    }
  }
  results.merge();
  return results;
}

}  // namespace ksweep
