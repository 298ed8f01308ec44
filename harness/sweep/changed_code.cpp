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
         (source.impl.empty() || now.plan.definition.adds_impl(source.impl));
}

std::string import_path(const Header& header, const std::string& environment) {
  return fact(header.provenance_in(environment), "import_path");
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
  if (now.plan.definition.script) return cases;  // What it loads is checked as it runs.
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
  if (find_value(job.point, "impl") != nullptr && now.plan.grid.find("impl") == nullptr)
    job.request.point = without(job.request.point, {"impl"});
  Worker& worker = pool.worker(environment_of(job.point));
  warm_up_case(worker, job, now.plan.settings);
  return worker.take_sources();
}

/// For each arm, the smallest ok case and those that loaded something. An import of theirs may now
/// find another file, or one where there was none.
std::set<std::size_t> cases_to_watch(const Results& stored, const Header& now, const Pool& pool) {
  std::set<std::size_t> cases;
  if (is_called_from_cpp(now) || now.plan.definition.script) return cases;
  std::set<std::size_t> loaders;
  for (const auto& [source, loader] : stored.sources) {
    if (loader) loaders.insert(*loader);
  }
  std::map<Case, std::size_t> counts;
  for (const std::size_t index : stored.grid().smallest_first()) {
    const auto record = stored.records.find(index);
    if (record == stored.records.end() || record->second.outcome != Outcome::ok) continue;
    const Case arm = only(record->second.point, {"impl", "env", "stmt"});
    Source code{.env = environment_of(arm)};
    if (stored.header.plan.definition.adds_impl(text_of(arm, "impl")))
      code.impl = text_of(arm, "impl");
    std::size_t& count = counts[arm];
    if (is_asked_for(code, now, pool) &&
        (count == 0 || (count < most_reloads && loaders.contains(index)))) {
      ++count;
      cases.insert(index);
    }
  }
  return cases;
}

/// Whether the stored run would have had it, had it been loaded then.
bool is_new(const Source& source, const Results& stored) {
  bool knows_arm = false;
  bool knows_name = false;
  for (const auto& [known, loader] : stored.sources) {
    if (known.path == source.path || known.digest == source.digest) return false;
    knows_arm = knows_arm || (known.env == source.env && known.impl == source.impl);
    knows_name = knows_name || is_same_name(known, source);
  }
  if (source.generated || !knows_arm) return false;
  // Any other file of data may be a cache that the earlier command wrote.
  if (source.kind == Source::Kind::data) return knows_name;
  if (source.kind != Source::Kind::package) return true;
  // Which packages a compiler imports depends on its caches.
  std::error_code absent;
  const auto installed = std::chrono::file_clock::to_sys(
      std::filesystem::last_write_time(std::filesystem::path{source.path}.parent_path(), absent));
  return std::ranges::any_of(stored.records, [&](const auto& entry) {
    return entry.second.ended < installed.time_since_epoch();
  });
}

std::vector<Change> newly_loaded(const std::vector<Source>& loaded, const Results& stored) {
  std::vector<Change> changes;
  for (const Source& source : loaded) {
    if (!is_new(source, stored)) continue;
    const std::string name =
        source.version.empty() ? source.path : source.name + " " + source.version;
    add_once(changes, {name + " is loaded now, and was not", source.path});
  }
  return changes;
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

std::vector<Change> find_changed_code(const Results& stored, const Header& now, Pool& pool) {
  std::vector<Change> changes;
  const auto examine = [&](const Source& source, const std::vector<Source>& loaded) {
    if (source.kind == Source::Kind::data && was_written(stored, source)) return;
    if (const auto change = change_of(source, loaded, is_asked_for(source, now, pool)))
      add_once(changes, {*change, source.path});
  };
  const std::set<std::size_t> cases = cases_to_reload(stored, now, pool);
  for (const auto& [source, loader] : stored.sources) {
    if (!loader) examine(source, now.sources);
    if (loader && !cases.contains(*loader)) examine(source, {});
  }
  if (!changes.empty()) return changes;

  std::set<std::size_t> called = cases_to_watch(stored, now, pool);
  called.insert(cases.begin(), cases.end());
  std::vector<Source> loaded = now.sources;
  std::vector<Source> like_before = now.sources;  // A case that failed may get further this time.
  for (const std::size_t index : called) {
    const std::vector<Source> own = reload(stored.header.plan, index, now, pool);
    append(loaded, own);
    if (stored.at(index).outcome == Outcome::ok) append(like_before, own);
  }
  if (!called.empty()) pool.stop();
  for (const auto& [source, loader] : stored.sources) {
    if (loader && cases.contains(*loader)) examine(source, loaded);
  }
  if (!changes.empty()) return changes;
  return newly_loaded(like_before, stored);
}

}  // namespace ksweep
