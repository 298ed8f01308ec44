#include "harness/sweep/changed_code.h"

#include "harness/core/ranges.h"
#include "harness/journal/sources.h"
#include "harness/sweep/run_cases.h"

namespace ksweep {
namespace {

/// A scenario may build a library for each of thousands of cases, all from the same files.
constexpr std::size_t most_reloads = 8;

bool is_asked_for(const Source& source, const Header& now, const Pool& pool) {
  return pool.environments().contains(source.env) &&
         (source.impl.empty() || contains(keys_of(now.plan.definition.impls), source.impl));
}

std::string import_path(const Header& header, const std::string& environment) {
  const auto own = header.environments.find(environment);
  return fact(own == header.environments.end() ? header.provenance : own->second, "import_path");
}

/// Whether its case would load what now lies at its path. A library may be built anew first.
bool is_found_by_path(const Source& source, const Header& stored, const Header& now) {
  const auto is_same_impl = [&](const auto& impl) {
    return impl.first != source.impl || contains(stored.plan.definition.impls, impl);
  };
  return source.kind != Source::Kind::library && !source.generated &&
         std::filesystem::exists(source.path) &&
         import_path(stored, source.env) == import_path(now, source.env) &&
         std::ranges::all_of(now.plan.definition.impls, is_same_impl);
}

std::set<std::size_t> cases_to_reload(const Results& stored, const Header& now, const Pool& pool) {
  std::set<std::size_t> cases;
  std::map<std::string, std::size_t> reloads;
  for (const auto& [source, loader] : stored.sources) {
    if (!loader || contains(now.sources, source) || !is_asked_for(source, now, pool) ||
        is_found_by_path(source, stored.header, now))
      continue;
    if (std::size_t& count = reloads[source.env + " " + source.impl]; count < most_reloads)
      count += cases.insert(*loader).second ? 1 : 0;
  }
  return cases;
}

std::vector<Source> reload(const Plan& plan, std::size_t index, const Header& now, Pool& pool) {
  Job job = JobMaker{plan}.make(plan.grid.at(index));
  // Only a worker that has added impls knows the name that stands for the scenario's own.
  const Value* const impl = find_value(job.point, "impl");
  if (impl != nullptr && now.plan.grid.find("impl") == nullptr)
    job.request.point = without(job.request.point, "impl");
  Worker& worker = pool.worker(environment_of(job.point));
  warm_up_case(worker, job, now.plan.settings);
  return worker.take_sources();
}

/// `loaded` has all that it may be, if it has its name at all.
std::optional<std::string> change_of(const Source& source, const std::vector<Source>& loaded,
                                     bool is_asked) {
  const Source* other = nullptr;
  for (const Source& now : loaded) {
    if (!is_same_name(source, now)) continue;
    if (now.digest == source.digest) return std::nullopt;
    if (other == nullptr || now.path == source.path) other = &now;
  }
  if (other != nullptr) return describe_change(source, *other);
  if (contains(loaded, source.digest, &Source::digest)) return std::nullopt;  // It was renamed.
  const Source now = text_source(source.path);
  if (source.generated || now.digest == source.digest || (now.digest.empty() && !is_asked))
    return std::nullopt;
  return describe_change(source, now);
}

}  // namespace

std::vector<std::string> find_changed_code(const Results& stored, const Header& now, Pool& pool) {
  std::vector<std::string> changes;
  const auto examine = [&](const Source& source, const std::vector<Source>& loaded) {
    const auto change = change_of(source, loaded, is_asked_for(source, now, pool));
    if (change && !contains(changes, *change)) changes.push_back(*change);
  };
  const std::set<std::size_t> cases = cases_to_reload(stored, now, pool);
  for (const auto& [source, loader] : stored.sources) {
    if (!loader) examine(source, now.sources);
    if (loader && !cases.contains(*loader)) examine(source, {});
  }
  if (!changes.empty() || cases.empty()) return changes;

  std::vector<Source> loaded = now.sources;
  for (const std::size_t index : cases)
    append(loaded, reload(stored.header.plan, index, now, pool));
  pool.stop();
  for (const auto& [source, loader] : stored.sources) {
    if (loader && cases.contains(*loader)) examine(source, loaded);
  }
  return changes;
}

}  // namespace ksweep
