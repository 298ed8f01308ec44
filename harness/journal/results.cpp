#include "harness/journal/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "harness/core/text.h"
#include "harness/journal/replicates.h"

namespace ksweep {
namespace {

/// Paths, host names and device numbers may change, as when a job resumes on another node.
constexpr std::array identity_keys{"ksweep",        "harness_hash", "worker_hash",
                                   "scenario_hash", "torch",        "torch_bytes",
                                   "cuda",          "device_name",  "method"};

class Differences {
 public:
  void compare(std::string_view what, const std::string& stored, const std::string& wanted) {
    if (stored != wanted) add(fmt::format("{} was {}, now {}", what, stored, wanted));
  }
  void add(std::string line) { lines_.push_back(std::move(line)); }
  [[nodiscard]] std::vector<std::string> lines() const { return lines_; }

 private:
  std::vector<std::string> lines_;
};

std::string text_or_unset(const std::optional<std::int64_t>& number, std::string_view unit = "") {
  return number ? fmt::format("{}{}", *number, unit) : "unset";
}

/// Their order changes no figure.
std::string metrics_text(std::vector<std::string> metrics) {
  std::ranges::sort(metrics);
  return metrics.empty() ? "unset" : join(metrics, ",");
}

void compare_grids(Differences& found, const Grid& stored, const Grid& wanted) {
  found.compare("the order of axes", join(stored.names(), ","), join(wanted.names(), ","));
  for (const Dimension& before : stored.dimensions()) {
    const Dimension* const after = wanted.find(before.name);
    if (after != nullptr && before != *after) {
      found.add(fmt::format("axis {} was {}, now {}", before.name, abbreviate(before.values),
                            abbreviate(after->values)));
    }
  }
  if (stored.draws() != wanted.draws()) found.add("the drawn or listed cases differ");
  if (stored.exclusions() != wanted.exclusions()) found.add("the exclusions differ");
  if (stored.constraints() != wanted.constraints()) found.add("the constraints differ");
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
  if (stored.definition.setup != wanted.definition.setup) found.add("--setup differs");
  found.compare("flops", stored.definition.flops, wanted.definition.flops);
  found.compare("bytes", stored.definition.bytes, wanted.definition.bytes);
  const Settings& before = stored.settings;
  const Settings& after = wanted.settings;
  found.compare("--seed", to_text(before.seed), to_text(after.seed));
  found.compare("--budget", format_duration(before.budget), format_duration(after.budget));
  found.compare("--samples", text_or_unset(before.samples), text_or_unset(after.samples));
  found.compare("--memory-limit", text_or_unset(before.memory_limit_bytes, "B"),
                text_or_unset(after.memory_limit_bytes, "B"));
  found.compare("--method", method_setting(before.method), method_setting(after.method));
  found.compare("--compare", before.compare.empty() ? "unset" : before.compare,
                after.compare.empty() ? "unset" : after.compare);
  found.compare("--replicates", to_text(before.replicates), to_text(after.replicates));
  found.compare("--max-replicates", to_text(before.max_replicates), to_text(after.max_replicates));
  found.compare("--effect", fmt::format("{:g}%", 100 * before.effect),
                fmt::format("{:g}%", 100 * after.effect));
  found.compare("--trace", to_text(before.trace), to_text(after.trace));
  found.compare("--counters", to_text(before.counters), to_text(after.counters));
  found.compare("--counter", metrics_text(before.counter), metrics_text(after.counter));
  found.compare("--isolate", to_text(before.isolate), to_text(after.isolate));
  found.compare("--prune", to_text(before.prune), to_text(after.prune));
  return found.lines();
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
  return found.lines();
}

}  // namespace ksweep
