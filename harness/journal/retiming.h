#pragma once

#include "harness/journal/journal.h"

/// Which of a run's finished cases a command times again.
namespace ksweep {

/// The outcomes and doubts of --retry. Throws InputError.
std::set<std::string> parse_retry(const std::string& text);

/// Drops the records that `retry` names, and those that the plan of `results` would do better than
/// the one they had among `headers`. Returns whether there were any.
bool drop_for_retiming(Results& results, const std::vector<Header>& headers,
                       const std::set<std::string>& retry);
/// Whether that would drop this record, under the settings `now`.
bool is_due_again(const Record& record, const Settings& now, const std::vector<Header>& headers,
                  const std::set<std::string>& retry);

}  // namespace ksweep
