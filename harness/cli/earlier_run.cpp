#include "harness/cli/earlier_run.h"

#include <fmt/format.h>

#include "harness/cli/console.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/journal/versions.h"
#include "harness/loading/catalog.h"
#include "harness/sweep/changed_code.h"

namespace ksweep::cli {
namespace {

/// A first --compare can only mean the cases that are there already.
std::vector<std::string> obstacles(Plan stored, const Plan& plan) {
  if (stored.settings.compare.empty()) stored.settings.compare = plan.settings.compare;
  return differences(stored, plan);
}

void refuse_if_different(const fs::path& directory, std::string_view what,
                         std::vector<std::string> found) {
  if (found.empty()) return;
  if (constexpr std::size_t most = 5; found.size() > most + 1) {
    const std::string rest = fmt::format("and {} more", found.size() - most);
    found.resize(most);
    found.push_back(rest);
  }
  throw InputError(
      "{} holds a run {}: {}. Add --again to time it anew and keep the earlier version, or give -o "
      "another directory",
      directory.string(), what, join(found, "; "));
}

/// Of the shards that are each given --again, the first starts the version and the others join it.
bool is_awaited(const JournalContents& stored, const Header& header) {
  return stored.headers.size() == 1 && is_same_plan(stored.headers[0].plan, header.plan) &&
         std::ranges::all_of(stored.files, [&](const auto& entry) {
           const Shard& other = entry.second.shard;
           return other.count == header.shard.count && other.index != header.shard.index;
         });
}

void require_same_sweep(const fs::path& directory, const Results& stored, const Header& header,
                        Pool& pool) {
  refuse_if_different(directory, "of another spec", differences(stored.header.plan, header.plan));
  std::vector<std::string> builds = differences_of_build(stored.header, header);
  // An edit of the scenario explains these, and the sources say which file it was.
  const auto is_of_scenario = [](const std::string& line) {
    return has_text(line, "scenario_hash") || has_text(line, matmul_precision) ||
           has_text(line, conv_precision);
  };
  if (std::ranges::all_of(builds, is_of_scenario))
    refuse_if_different(directory, "of other code", find_changed_code(stored, header, pool));
  refuse_if_different(directory, "from another build or device", builds);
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
    if (obstacles(stored->plan, plan).empty()) return path;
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

void keep_worker_of(const fs::path& directory, Definition& definition) {
  if (!in_a_wheel() || !definition.calls_operators()) return;
  if (const std::optional<Header> stored = stored_header(directory))
    keep_worker(definition, *stored);
}

std::string reason_to_start_anew(const fs::path& directory, const Plan& plan) {
  const std::optional<Header> header = stored_header(directory);
  if (!header) return "";
  const Plan& stored = header->plan;
  refuse_if_different(directory, "of another spec", obstacles(stored, plan));
  if (stored.settings.compare != plan.settings.compare) return "to interleave the arms";
  if (has_cpp_worker(*header) && plan.definition.needs_python())
    return "since with --impl all are called from Python";
  grow(stored, plan);  // It refuses a grid that would be too large.
  return "";
}

void start_anew(const fs::path& directory, const std::string& reason) {
  if (!stored_header(directory)) return;
  const fs::path kept = end_version(directory);
  tell(fmt::format("Every case is timed anew{}. The earlier version is in {}",
                   reason.empty() ? "" : ", " + reason, kept.string()));
}

JournalContents continue_run(const RunDirectory& directory, const Header& header, Pool& pool,
                             const std::optional<std::string>& anew) {
  JournalContents stored = find_run(directory.path(), Samples::drop);
  if (!stored.results) return stored;
  try {
    if (!anew || is_awaited(stored, header)) {
      require_same_sweep(directory.path(), *stored.results, header, pool);
      return stored;
    }
  } catch (const InputError&) {
    if (!anew) throw;
  }
  start_anew(directory.path(), anew.value_or(""));
  return {};
}

}  // namespace ksweep::cli
