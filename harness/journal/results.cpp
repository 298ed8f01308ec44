#include "harness/journal/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/journal/replicates.h"

namespace ksweep {
namespace {

/// Paths, host names and device numbers may change, as when a job resumes on another node.
constexpr std::array identity_keys{"ksweep",        "harness_hash", "worker_hash",
                                   "scenario_hash", "torch",        "torch_bytes",
                                   "cuda",          "device_name",  "method"};

struct Differences {
  void compare(std::string_view what, const std::string& stored, const std::string& wanted) {
    if (stored != wanted) lines.push_back(fmt::format("{} was {}, now {}", what, stored, wanted));
  }
  std::vector<std::string> lines;
};

std::string text_or_unset(const std::optional<std::int64_t>& number, std::string_view unit = "") {
  return number ? fmt::format("{}{}", *number, unit) : "unset";
}

/// Those that a resumed run must keep, as flags.
std::vector<std::pair<const char*, std::string>> fixed_settings(Settings settings) {
  std::ranges::sort(settings.counter);  // Their order changes no figure.
  return {{"--seed", to_text(settings.seed)},
          {"--budget", format_duration(settings.budget)},
          {"--samples", text_or_unset(settings.samples)},
          {"--memory-limit", text_or_unset(settings.memory_limit_bytes, "B")},
          {"--method", method_setting(settings.method)},
          {"--compare", settings.compare.empty() ? "unset" : settings.compare},
          {"--replicates", to_text(settings.replicates)},
          {"--max-replicates", to_text(settings.max_replicates)},
          {"--effect", fmt::format("{:g}%", 100 * settings.effect)},
          {"--check", settings.strict ? "strict" : "default"},
          {"--trace", to_text(settings.trace)},
          {"--counters", to_text(settings.counters)},
          {"--counter", settings.counter.empty() ? "unset" : join(settings.counter, ",")},
          {"--isolate", to_text(settings.isolate)},
          {"--prune", to_text(settings.prune)}};
}

void compare_grids(Differences& found, const Grid& stored, const Grid& wanted) {
  found.compare("the order of axes", join(stored.names(), ","), join(wanted.names(), ","));
  for (const Dimension& before : stored.dimensions()) {
    const Dimension* const after = wanted.find(before.name);
    if (after != nullptr && before != *after) {
      found.lines.emplace_back(fmt::format("axis {} was {}, now {}", before.name,
                                           abbreviate(before.values), abbreviate(after->values)));
    }
  }
  if (stored.draws() != wanted.draws())
    found.lines.emplace_back("the drawn or listed cases differ");
  if (stored.exclusions() != wanted.exclusions()) found.lines.emplace_back("the exclusions differ");
  if (stored.constraints() != wanted.constraints())
    found.lines.emplace_back("the constraints differ");
}

void remark(Record& record, const std::string& text) {
  if (!contains(record.remarks, text)) record.remarks.push_back(text);
}

void remark_on_peaks(Record& record) {
  if (per_second(record.flops, record) > record.peak_flops_per_s.value_or(not_a_number))
    remark(record, "above the measured peak of FLOP/s");
  if (per_second(record.bytes, record) > record.peak_bytes_per_s.value_or(not_a_number))
    remark(record, "above the measured peak of bytes/s, as in a cache");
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
      if (records.size() > 1) remark(*record, "another pass has the same count of flops");
    }
  }
}

}  // namespace

void Results::add(std::size_t index, Record record) {
  const std::int64_t replicate = record.replicate;
  (header.plan.settings.replicates > 1 ? replicates[index][replicate] : records[index]) =
      std::move(record);
}

void Results::merge() {
  for (const auto& entry : replicates) {
    if (!entry.second.empty()) records[entry.first] = merge_replicates(replicates_of(entry.first));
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
  return counts()[Outcome::pending] == 0 && std::ranges::all_of(records, [this](const auto& entry) {
           return entry.second.outcome != Outcome::ok ||
                  std::ssize(replicates_of(entry.first)) >= header.plan.settings.replicates;
         });
}

Record Results::at(std::size_t index) const {
  if (const auto found = records.find(index); found != records.end()) return found->second;
  Record record{.point = grid().at(index)};
  if (auto reason = grid().skip_reason(record.point)) {
    record.outcome = Outcome::skipped;
    record.evidence = *std::move(reason);
  }
  return record;
}

OutcomeCounts Results::counts() const {
  OutcomeCounts counts;
  for (std::size_t index = 0; index < grid().size(); ++index) {
    const auto found = records.find(index);
    counts.add(found == records.end() ? at(index).outcome : found->second.outcome);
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

std::vector<std::string> differences(const Plan& stored, const Plan& wanted) {
  Differences found;
  found.compare("the scenario", stored.scenario, wanted.scenario);
  if (stored.scenario == wanted.scenario) compare_grids(found, stored.grid, wanted.grid);
  found.compare("--args", stored.definition.args, wanted.definition.args);
  if (stored.definition.setup != wanted.definition.setup)
    found.lines.emplace_back("--setup differs");
  found.compare("flops", stored.definition.flops, wanted.definition.flops);
  found.compare("bytes", stored.definition.bytes, wanted.definition.bytes);
  const auto before = fixed_settings(stored.settings);
  const auto after = fixed_settings(wanted.settings);
  for (std::size_t i = 0; i < before.size(); ++i)
    found.compare(before[i].first, before[i].second, after[i].second);
  return found.lines;
}

std::string fact(const Provenance& provenance, const char* key) {
  const auto found = provenance.find(key);
  return found == provenance.end() ? "unknown" : found->second;
}

std::vector<std::string> differences_of_build(const Header& stored, const Header& wanted) {
  std::vector<std::string> found;
  bool compared = false;
  for (const auto& [name, facts] : stored.environments) {
    if (!wanted.environments.contains(name)) continue;
    compared = true;
    for (const std::string& line : differences(facts, wanted.environments.at(name)))
      found.push_back(fmt::format("in {}, {}", name, line));
  }
  return compared ? found : differences(stored.provenance, wanted.provenance);
}

std::vector<std::string> differences(const Provenance& stored, const Provenance& wanted) {
  Differences found;
  for (const char* const key : identity_keys) {
    found.compare(key, fact(stored, key), fact(wanted, key));
  }
  return found.lines;
}

}  // namespace ksweep
