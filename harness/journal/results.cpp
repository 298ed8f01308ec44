#include "harness/journal/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "harness/cases/settings.h"
#include "harness/core/ranges.h"
#include "harness/core/switches.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

/// Paths, host names and device numbers may change, as when a job resumes on another node.
constexpr std::array identity_keys{"ksweep",      "harness_hash", "worker_hash",
                                   "torch",       "torch_bytes",  "cuda",
                                   "device_name", "method",       "called_from"};
/// An edit of the scenario's file may change these.
constexpr std::array scenario_keys{"scenario_hash", matmul_precision, conv_precision,
                                   rnn_precision};

std::multimap<Case, std::size_t> keyed_cases(const Results& results, const Results& other,
                                             const std::string& left_out) {
  std::multimap<Case, std::size_t> cases;
  for (const std::size_t index : results.grid().by_shape()) {
    Case key = without(results.grid().expand(results.grid().at(index)), {left_out, "case"});
    std::erase_if(key, [&](const auto& entry) {
      return implied_value(other.header.plan, results.header.plan, entry.first) == entry.second ||
             (results.grid().draws().weighted && entry.first == calls_column);
    });
    std::ranges::sort(key);
    cases.emplace(std::move(key), index);
  }
  return cases;
}

/// A tuned case's time is that of its confirmation if it had one, or else of its check.
void keep_latest_stage(std::vector<const Record*>& records) {
  const TuningStage latest = records.back()->tuning_stage;
  std::erase_if(records, [latest](const Record* record) {
    return latest >= TuningStage::check && record->tuning_stage < latest &&
           record->outcome == Outcome::ok;
  });
}

void remark_on_peaks(Record& record) {
  if (per_second(record.flops, record) > record.peak_flops_per_s.value_or(not_a_number))
    add_once(record.findings, finding("above peak", "above the measured peak of FLOP/s"));
  if (per_second(record.bytes, record) > record.peak_bytes_per_s.value_or(not_a_number))
    add_once(
        record.findings,
        finding("above peak", "above the measured peak of bytes/s, so the data may be in a cache"));
}

void remark_on_shared_flops(Results& results) {
  const Dimension* const passes = results.grid().find("pass");
  if (passes == nullptr || passes->values.size() < 2) return;
  std::map<std::pair<std::size_t, double>, std::vector<Record*>> alike;
  for (auto& [index, record] : results.records) {
    if (record.flops > 0 && valid_timing(record) != nullptr)
      alike[{results.grid().first_along({"pass"}, index), *record.flops}].push_back(&record);
  }

  for (const auto& [key, records] : alike) {
    for (Record* const record : records) {
      if (records.size() > 1)
        add_once(
            record->findings,
            finding("flop count",
                    "another pass has the same count of flops; make flops depend on the pass"));
    }
  }
}

}  // namespace

void Results::add(std::size_t index, Record record) {
  for (Source& source : std::exchange(record.sources, {}))
    sources.emplace(std::move(source), index);
  const Turn turn = record.turn();
  (header.plan.settings.replicates > 1 ? replicates[index][turn] : records[index]) =
      std::move(record);
}

void Results::merge() {
  for (const auto& entry : replicates) {
    if (entry.second.empty()) continue;
    std::vector<const Record*> own = replicates_of(entry.first);
    if (const auto& tuning = header.plan.settings.tuning) {
      keep_latest_stage(own);
      bool& is_confirmed = begun_shapes[grid().first_along(tuning->over, entry.first)];
      is_confirmed = is_confirmed || own.back()->tuning_stage == TuningStage::confirmation;
    }
    records[entry.first] = merge_replicates(own);
  }
  // These are about the times that are shown, so they are not stored.
  for (auto& [index, record] : records) remark_on_peaks(record);
  remark_on_shared_flops(*this);
}

std::vector<const Record*> Results::replicates_of(std::size_t index) const {
  std::vector<const Record*> found;
  if (const auto several = replicates.find(index); several != replicates.end()) {
    for (const auto& entry : several->second) found.push_back(&entry.second);
  } else if (const auto one = records.find(index); one != records.end()) {
    found.push_back(&one->second);
  }
  return found;
}

bool Results::is_complete() const {
  const Settings& settings = header.plan.settings;
  const auto is_done = [&](const auto& entry) {
    const auto& [index, record] = entry;
    if (record.outcome != Outcome::ok) return true;
    if (!settings.tuning) return std::ssize(replicates_of(index)) >= settings.replicates;
    return !record.checked || begun_shapes.at(grid().first_along(settings.tuning->over, index));
  };
  return !awaits_script && !counts().contains(Outcome::pending) &&
         std::ranges::all_of(records, is_done);
}

Record Results::at(std::size_t index) const {
  if (const auto found = records.find(index); found != records.end()) return found->second;
  Record record{.point = grid().at(index)};
  if (auto reason = grid().skip_reason(record.point)) {
    record.outcome = Outcome::skipped;
    record.evidence = *std::move(reason);
  } else if (const auto& tuning = header.plan.settings.tuning) {
    const auto shape = begun_shapes.find(grid().first_along(tuning->over, index));
    const Value* const size = find_value(record.point, tuning->refine);
    if (shape != begun_shapes.end() ? shape->second
                                    : size != nullptr && contains(tuning->added_sizes, *size)) {
      record.outcome = Outcome::skipped;
      record.evidence = "the search did not try it";
    }
  }
  return record;
}

bool Results::is_hole(std::size_t index) const {
  return (header.plan.definition.script || header.plan.autotuning() != nullptr) &&
         !records.contains(index) && grid().skip_reason(grid().at(index));
}

OutcomeCounts Results::counts() const {
  OutcomeCounts counts;
  for (std::size_t index = 0; index < grid().size(); ++index) {
    const auto found = records.find(index);
    if (is_hole(index)) continue;
    ++counts[found == records.end() ? at(index).outcome : found->second.outcome];
  }
  return counts;
}

std::set<std::string> Results::metric_names() const {
  std::set<std::string> names;
  for (const auto& [index, record] : records) {
    for (const auto& [name, value] : record.metrics) names.insert(name);
  }
  return names;
}

Results Results::grown_by(const Plan& plan) const {
  Results whole{.header = {.plan = grow(header.plan, plan)}};
  const CaseMap cases{header.plan, whole.header.plan};
  for (const auto& [index, merged] : records) {
    for (const Record* const record : replicates_of(index))
      whole.add(cases.find(record->point).value(), *record);
  }
  return whole;
}

Results Results::restricted_to(const Header& part) const {
  Results own{.header = part};
  // Of a loader it then matters only that there is one.
  own.sources = sources;
  const CaseMap cases{part.plan, header.plan};
  for (const std::size_t index : own.grid().by_shape()) {
    const Case point = own.grid().at(index);
    for (const Record* const record : replicates_of(cases.find(point).value())) {
      if (record->replicate > 0 && part.plan.settings.replicates == 1) continue;
      Record copy = *record;
      copy.point = point;
      own.add(index, std::move(copy));
    }
  }
  own.merge();
  return own;
}

std::map<std::size_t, std::size_t> match_cases(const Results& before, const Results& after,
                                               const std::string& left_out) {
  std::multimap<Case, std::size_t> unmatched = keyed_cases(before, after, left_out);
  std::map<std::size_t, std::size_t> matches;
  for (const auto& [key, index] : keyed_cases(after, before, left_out)) {
    if (const auto found = unmatched.extract(key)) matches[index] = found.mapped();
  }
  return matches;
}

bool have_same_arguments(const Header& one, const Header& other) {
  const auto arguments = [](const Plan& plan) {
    std::string text = plan.definition.args;
    std::erase(text, ' ');
    return text;
  };
  return arguments(one.plan) == arguments(other.plan) ||
         (one.plan.scenario == other.plan.scenario &&
          one.plan.scenario != one.plan.definition.what);
}

bool is_called_from_cpp(const Header& header) {
  return fact(header.provenance, "called_from") == "C++";
}

std::string fact(const Provenance& provenance, const char* key) {
  return value_or(provenance, key, "unknown");
}

std::vector<std::string> differences_of_build(const Header& stored, const Header& wanted,
                                              BuildScope scope) {
  std::vector<std::string> found;
  bool compared = false;
  for (const auto& [name, facts] : stored.environments) {
    if (!wanted.environments.contains(name)) continue;
    compared = true;
    for (const std::string& line : differences(facts, wanted.environments.at(name), scope))
      found.push_back(fmt::format("in {}, {}", name, line));
  }
  return compared ? found : differences(stored.provenance, wanted.provenance, scope);
}

std::vector<std::string> differences(const Provenance& stored, const Provenance& wanted,
                                     BuildScope scope) {
  std::vector<std::string> found;
  const auto compare = [&](const char* key, const char* absent) {
    const std::string before = value_or(stored, key, absent);
    if (const std::string after = value_or(wanted, key, absent); before != after)
      found.push_back(fmt::format("{} was {}, now {}", key, before, after));
  };
  for (const char* const key : identity_keys) compare(key, "unknown");
  for (const char* const key : scenario_keys) {
    if (scope == BuildScope::with_scenario) compare(key, "unknown");
  }
  for (const char* const name : decisive_variables) compare(name, "unset");
  return found;
}

}  // namespace ksweep
