#include <fmt/format.h>

#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/journal/results.h"
#include "harness/journal/sources.h"

namespace ksweep {
namespace {

/// Shards that start together cannot see what the others load.
std::optional<Finding> find_mixed_code(const Results& results) {
  for (const auto& [source, loader] : results.sources) {
    if (const auto change = find_conflict(results, source)) {
      return finding("mixed code", "the run mixes two versions of its code (" + *change +
                                       "); time it anew with --again");
    }
  }
  return std::nullopt;
}

std::string some_of(const std::vector<std::string>& files) {
  return first_line(join(files, ", "), 300);
}

/// The user's files that an arm loaded, each with its digest.
std::map<std::string, std::string> files_of_arm(const Results& results, const std::string& arm) {
  std::map<std::string, std::string> files;
  for (const auto& [source, loader] : results.sources) {
    if (source.env == arm && is_users_file(source) && !was_written(results, source))
      files[source.path] = source.digest;
  }
  return files;
}

/// Whether the two arms ran such code that the race could show no change.
std::optional<Finding> find_empty_race(const Results& results, const Revision& revision) {
  const auto base = files_of_arm(results, base_environment);
  const auto now = files_of_arm(results, new_environment);
  const auto is_the_revisions = [&](const std::string& path) {
    return !now.contains(path) && std::ranges::none_of(revision.borrowed, [&](const auto& file) {
      return path.ends_with("/" + file);
    });
  };
  if (std::ranges::none_of(keys_of(base), is_the_revisions)) {
    return finding("no old code",
                   fmt::format("no case loaded a file that the revision {} of {} has",
                               revision.given, revision.root));
  }
  const auto digests = [](const auto& files) {
    std::set<std::string> all;
    for (const auto& [path, digest] : files) all.insert(digest);
    return all;
  };
  if (digests(base) != digests(now)) return std::nullopt;
  return finding("same code",
                 fmt::format("both arms ran the same code, since nothing that they load differs "
                             "between {} and its revision {}",
                             revision.root, revision.given));
}

void add_findings_of_race(Findings& findings, const Results& results, const Revision& revision) {
  if (!revision.borrowed.empty()) {
    findings.push_back(
        finding("borrowed",
                fmt::format("the revision {} lacks {}, so both arms run the working tree's version",
                            revision.given, some_of(revision.borrowed))));
  }
  if (!results.is_complete()) return;  // A later case may load more.
  const std::vector<std::string> loaded = map_each(keys_of(results.sources), [](const Source& one) {
    std::error_code unreadable;
    return std::filesystem::weakly_canonical(one.path, unreadable).string();
  });
  const std::vector<std::string> unloaded = filter(revision.changed, [&](const std::string& file) {
    return !contains(loaded, revision.root + "/" + file);
  });
  if (!unloaded.empty()) {
    findings.push_back(
        finding("not raced", "no case loaded these changed files: " + some_of(unloaded)));
  }
  if (const auto empty = find_empty_race(results, revision)) findings.push_back(*empty);
}

}  // namespace

std::optional<Finding> find_edit_since_race(const Results& results) {
  if (!results.header.plan.definition.against) return std::nullopt;
  for (const auto& [path, digest] : files_of_arm(results, new_environment)) {
    // A run may be judged on another machine, which lacks its files.
    if (const std::string now = digest_of_file(path); !now.empty() && now != digest)
      return finding("edited since", path + " has changed since this race");
  }
  return std::nullopt;
}

Findings findings_of(const Results& results) {
  const Provenance& facts = results.header.provenance;
  Findings findings;
  if (fact(facts, "holds_every_stream") == "false") findings.push_back(finding("old driver"));
  if (fact(facts, "TRITON_INTERPRET") == "1" && has_text(fact(facts, "packages"), "triton"))
    findings.push_back(finding("interpreter"));
  if (const auto mixed = find_mixed_code(results)) findings.push_back(*mixed);
  if (!results.is_complete()) {
    const char* const of_script =
        "the run is unfinished; mend any failure of the script's own, and repeat the command";
    findings.push_back(finding("unfinished", results.awaits_script ? of_script : ""));
  }
  if (const auto& revision = results.header.plan.definition.against)
    add_findings_of_race(findings, results, *revision);
  return findings;
}

}  // namespace ksweep
