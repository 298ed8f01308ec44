#include "harness/cli/earlier_run.h"

#include <fmt/format.h>

#include "harness/cli/console.h"
#include "harness/core/events.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/export/exports.h"
#include "harness/journal/versions.h"
#include "harness/loading/catalog.h"
#include "harness/sweep/changed_code.h"

namespace ksweep::cli {
namespace {

/// A first --compare can only mean the cases that are there already.
std::vector<std::string> conflicts(Plan stored, const Plan& plan) {
  if (stored.settings.compare.empty()) stored.settings.compare = plan.settings.compare;
  return differences(stored, plan);
}

/// `what` follows "a run".
void refuse_if_changed(const fs::path& directory, std::string_view what,
                       std::vector<Change> changes) {
  if (changes.empty()) return;
  if (constexpr std::size_t most = 5; changes.size() > most + 1) {
    const std::string rest = fmt::format("and {} more", changes.size() - most);
    changes.resize(most);
    changes.push_back({rest});
  }
  const auto encode = [](const Change& one) {
    return Json{{"text", one.text}, {"path", one.path}};
  };
  throw DescribedError(
      fmt::format("{} holds a run {}: {}. Add --again to time it anew and keep the earlier "
                  "version, or give -o another directory",
                  directory.string(), what, join(map_each(changes, &Change::text), "; ")),
      {{"code", "another run"}, {"which", what}, {"changes", map_each(changes, encode)}});
}

void refuse_if_different(const fs::path& directory, std::string_view what,
                         const std::vector<std::string>& found) {
  refuse_if_changed(directory, what,
                    map_each(found, [](const std::string& text) { return Change{text}; }));
}

/// Of the shards that are each given --again, the first starts the version and the others join it.
bool is_awaited(const JournalContents& stored, const Header& header) {
  return stored.headers.size() == 1 && is_same_plan(stored.headers[0].plan, header.plan) &&
         std::ranges::all_of(stored.files, [&](const auto& entry) {
           const Shard& other = entry.second.shard;
           return other.count == header.shard.count && other.index != header.shard.index;
         });
}

/// Whether the other shards of the version were started along with this one.
bool is_same_round(const JournalContents& stored, const Header& header) {
  const std::string job = value_or(header.provenance, "SLURM_ARRAY_JOB_ID");
  if (!job.empty() && job == value_or(stored.headers[0].provenance, "SLURM_ARRAY_JOB_ID"))
    return true;
  const auto lately = std::chrono::file_clock::now() - std::chrono::minutes{10};
  return std::ranges::any_of(keys_of(stored.files), [lately](const fs::path& journal) {
    return is_being_written(journal) || fs::last_write_time(journal) > lately;
  });
}

void require_same_sweep(const fs::path& directory, const Results& stored, const Header& header,
                        Pool& pool) {
  refuse_if_different(directory, "of another spec", differences(stored.header.plan, header.plan));
  // An edit of the scenario may explain the other differences, and the sources say where it was.
  if (differences_of_build(stored.header, header, BuildScope::without_scenario).empty())
    refuse_if_changed(directory, "of other code", find_changed_code(stored, header, pool));
  refuse_if_different(directory, "from another build or device",
                      differences_of_build(stored.header, header));
}

bool can_join(const fs::path& directory, const JournalContents& stored, const Header& header,
              Pool& pool) try {
  if (!is_awaited(stored, header)) return false;
  require_same_sweep(directory, stored.results.value(), header, pool);
  return true;
} catch (const InputError&) {
  return false;
}

}  // namespace

fs::path default_directory(const Plan& plan, bool again) {
  std::string name = plan.scenario.substr(0, 100);
  if (name.starts_with("aten::")) name.erase(0, 6);
  std::ranges::replace_if(name, std::not_fn(is_word_letter), '_');
  std::optional<fs::path> latest;  // Of the same scenario, under other settings.
  for (int number = 1;; ++number) {
    fs::path path = "runs/" + (number == 1 ? name : fmt::format("{}-{}", name, number));
    const std::optional<Header> stored = stored_header(path);
    if (!stored && (fs::is_regular_file(path) || fs::exists(path / "results.pth"))) continue;
    if (!stored) return again ? latest.value_or(path) : path;
    if (stored->plan.definition.what != plan.definition.what) continue;
    if (conflicts(stored->plan, plan).empty()) return path;
    latest = path;
  }
}

void require_no_lone_tensors(const RunDirectory& directory) {
  // In this order, since another shard may be writing both.
  if (fs::exists(directory.tensors()) && !stored_header(directory.path())) {
    throw InputError(
        "{} has no journal beside it and would be overwritten; move it, or give -o another "
        "directory",
        directory.tensors().string());
  }
}

void keep_caller_of(const fs::path& directory, Definition& definition) {
  if (!in_a_wheel() || !definition.calls_operators()) return;
  if (const std::optional<Header> stored = stored_header(directory))
    keep_caller(definition, *stored);
}

std::string reason_to_start_anew(const fs::path& directory, const Plan& plan) {
  const std::optional<Header> header = stored_header(directory);
  if (!header) return "";
  const Plan& stored = header->plan;
  refuse_if_different(directory, "of another spec", conflicts(stored, plan));
  if (stored.settings.compare != plan.settings.compare) return "to interleave the arms";
  if (is_called_from_cpp(*header) && plan.definition.needs_python())
    return "since with a Python impl every impl is called from Python";
  grow(stored, plan);  // It refuses a grid that would be too large.
  return "";
}

void start_anew(const fs::path& directory, const std::string& reason) {
  const std::optional<Results> last =
      stored_header(directory) ? read_journals(directory, Samples::drop).results : std::nullopt;
  if (!last) return;
  // A run that was killed has left none, or that of an earlier command.
  replace_file(directory / "results.pth", to_pth(*last));
  const fs::path kept = end_version(directory);
  tell(fmt::format("Every case is timed anew{}. The earlier version is in {}",
                   reason.empty() ? "" : ", " + reason, kept.string()));
}

JournalContents continue_run(const RunDirectory& directory, const Header& header, Pool& pool,
                             const std::optional<std::string>& anew) {
  JournalContents stored = find_run(directory.path(), Samples::drop);
  if (!stored.results) return stored;
  if (!anew) {
    require_same_sweep(directory.path(), *stored.results, header, pool);
    return stored;
  }
  if (can_join(directory.path(), stored, header, pool)) {
    if (is_same_round(stored, header)) return stored;
    throw InputError(
        "the version in {} was started on {} and still lacks this shard, so --again could mean "
        "either version. To finish that one, leave out --again. To start another, give --again to "
        "shard {} first",
        directory.path().string(), stored.headers[0].created,
        stored.files.begin()->second.shard.index);
  }
  start_anew(directory.path(), anew.value_or(""));
  return {};
}

}  // namespace ksweep::cli
