#include "harness/journal/retiming.h"

#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

bool samples_more(const Settings& now, const Settings& before) {
  if (now.samples) return now.samples > before.samples;
  return before.samples || now.budget > before.budget;
}

bool would_improve(const Record& record, const Settings& now, const Settings& before) {
  const Measurement* const timing = valid_timing(record);
  if (timing != nullptr && !timing->steady && samples_more(now, before)) return true;
  return now.check_timeout > before.check_timeout && has_finding(record.findings, "check timeout");
}

}  // namespace

std::set<std::string> parse_retry(const std::string& text) {
  std::vector<std::string> known;
  for (const FindingKind& kind : finding_kinds) {
    if (kind.severity != Severity::note && kind.is_of_a_case) known.emplace_back(kind.code);
  }
  std::set<std::string> names;
  if (text.empty()) return names;
  for (const std::string& name : split(text, ',')) {
    if (const FindingKind* const kind = kind_of(name); kind != nullptr && !kind->is_of_a_case)
      throw InputError("--retry '" + name +
                       "' picks no case, since only a comparison, a tuning or a whole run gets "
                       "that doubt; remove its cause, and time the run anew with --again");
    require_known("outcome or doubt to retry", name, known);
    names.insert(name);
  }
  return names;
}

bool is_due_again(const Record& record, const Settings& now, const std::vector<Header>& headers,
                  const std::set<std::string>& retry) {
  const auto is_named = [&](const std::string& name) { return retry.contains(name); };
  const auto own = std::ranges::find(headers, record.revision, &Header::revision);
  return is_named(to_text(record.outcome)) || std::ranges::any_of(doubts_of(record), is_named) ||
         would_improve(record, now, own->plan.settings);
}

bool drop_for_retiming(Results& results, const std::vector<Header>& headers,
                       const std::set<std::string>& retry) {
  const auto is_due = [&](const auto& entry) {
    return is_due_again(entry.second, results.header.plan.settings, headers, retry);
  };
  std::size_t dropped = std::erase_if(results.records, is_due);
  for (auto& [index, replicates] : results.replicates) dropped += std::erase_if(replicates, is_due);
  return dropped > 0;
}

}  // namespace ksweep
