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

void add_findings_of_race(Findings& findings, const Results& results, const Revision& revision) {
  if (!revision.borrowed.empty()) {
    findings.push_back(finding(
        "borrowed", fmt::format("the revision {} lacks {}, so both arms run the working tree's",
                                revision.given, some_of(revision.borrowed))));
  }
  const std::vector<std::string> unloaded = filter(revision.changed, [&](const std::string& file) {
    return !contains(keys_of(results.sources), revision.root + "/" + file, &Source::path);
  });
  if (!unloaded.empty()) {
    findings.push_back(
        finding("not raced", "no case loaded these changed files: " + some_of(unloaded)));
  }
}

}  // namespace

Findings findings_of(const Results& results) {
  const Provenance& facts = results.header.provenance;
  Findings findings;
  if (fact(facts, "holds_every_stream") == "false") findings.push_back(finding("old driver"));
  if (fact(facts, "TRITON_INTERPRET") == "1" && has_text(fact(facts, "packages"), "triton"))
    findings.push_back(finding("interpreter"));
  if (const auto mixed = find_mixed_code(results)) findings.push_back(*mixed);
  if (!results.is_complete()) findings.push_back(finding("unfinished"));
  if (const auto& revision = results.header.plan.definition.against)
    add_findings_of_race(findings, results, *revision);
  return findings;
}

}  // namespace ksweep
