#include "harness/cli/run_script.h"

#include <fmt/format.h>

#include "harness/cli/console.h"
#include "harness/cli/earlier_run.h"
#include "harness/cli/open_run.h"
#include "harness/core/files.h"
#include "harness/core/text.h"
#include "harness/journal/retiming.h"
#include "harness/sweep/script_runner.h"

namespace ksweep::cli {
namespace {

void pass_on(const ScriptOutput& heard) {
  if (!trim(heard.errors).empty())
    tell(heard.errors.substr(0, heard.errors.find_last_not_of('\n') + 1));
  if (!heard.output.empty()) print(heard.output + (heard.output.ends_with('\n') ? "\n" : "\n\n"));
}

/// Throws InputError if the script gave no case to time. Returns the warnings about -a.
std::vector<std::string> require_a_case(const ScriptOutput& heard, const Itinerary& itinerary,
                                        bool has_met_a_timer, bool has_picked) {
  if (!heard.failure.empty() && !has_picked)
    throw InputError("before any case, the script " + heard.failure);
  if (!heard.failure.empty()) return {};
  std::vector<std::string> warnings;
  if (!itinerary.sites().empty()) warnings = itinerary.review_picks();
  if (has_met_a_timer) return warnings;
  throw InputError(
      "the script ended without calling a timer that ksweep knows{}. If it has a timer of its own, "
      "name that with --timer MODULE:FUNCTION. docs/reference/scripts.md lists the known ones",
      heard.warnings.empty() ? "" : " (" + join(heard.warnings, "; ") + ")");
}

void tell_of_trouble(const ScriptOutput& heard, const std::vector<std::string>& more) {
  for (const std::string& warning : joined(heard.warnings, more)) tell("warning: " + warning);
  if (!heard.failure.empty())
    tell("The script did not reach its end, so any later cases are missing. It " + heard.failure);
}

Table table_of_cases(const std::string& title, const std::vector<Case>& rows) {
  std::vector<std::string> names;
  for (const Case& row : rows) {
    for (const std::string& name : keys_of(row)) add_once(names, name);
  }
  Table table{.heading = {title}};
  for (const std::string& name : names) table.columns.push_back({name});
  for (const Case& row : rows) {
    table.rows.push_back({map_each(names, [&](const std::string& name) {
      return label(text_of(row, name, name == call_axis ? "1" : ""), 100);
    })});
  }
  return table;
}

/// What is finished of the script's cases, and would stay so if the code has not changed.
ScriptLog stored_log(const fs::path& directory, const PlannedRun& run, bool again) {
  if (again || !stored_header(directory) || !reason_to_start_anew(directory, run.plan).empty())
    return {};
  JournalContents stored = find_run(directory, Samples::drop);
  stored.script.drop_if([&](const Record& record) {
    return is_due_again(record, run.plan.settings, stored.headers, run.retry);
  });
  return std::move(stored.script);
}

/// What a dry run has seen of a script's timers.
struct Survey {
  std::map<std::string, std::int64_t> calls;  ///< By site, or for points by their line.
  std::vector<std::pair<TimerCall, std::string>> failures;
};

std::string counted_under(const Itinerary& itinerary, const std::string& key) {
  const Site& site = itinerary.site(key);
  return site.line_arg.empty() ? key : line_of(site);
}

/// A point makes its inputs, which may be large. So only the first point of each line is entered,
/// and the others are taken to call as many timers.
Survey survey(ScriptCursor& cursor, Itinerary& itinerary) {
  Survey seen;
  cursor.begin(ScriptCursor::Entry::first_picked, &itinerary);
  for (Arrival arrival = cursor.next(); !arrival.is_end(); arrival = cursor.next()) {
    if (!arrival.is_timer() && !arrival.failure) continue;
    seen.calls[counted_under(itinerary, arrival.call.site)] = arrival.call.number;
    if (arrival.failure)
      seen.failures.emplace_back(arrival.call, first_line(arrival.failure->evidence, 200));
  }
  return seen;
}

/// It follows the script to its end, and calls nothing that the script would time.
int list_cases(const PlannedRun& run, const ScriptLog& log) {
  const Plan& plan = run.plan;
  const std::vector<std::string> environments = plan.definition.environment_names();
  const std::string own = plan.definition.against ? new_environment : environments[0];
  Itinerary itinerary{run.picks};
  Worker worker{launcher_of(worker_command(plan.definition, own)),
                worker_options(plan.definition, plan.settings, own)};
  const ScriptLog no_times;  // With those of `log`, a point that had failed would not be entered.
  ScriptCursor cursor{worker, no_times, own, plan.settings};
  const Survey seen = survey(cursor, itinerary);
  const ScriptOutput heard = cursor.finish();
  std::vector<TimerCall> calls;
  for (const std::string& key : itinerary.keys()) {
    for (std::int64_t number = 1; number <= value_or(seen.calls, counted_under(itinerary, key));
         ++number) {
      if (itinerary.is_picked(key, number)) calls.push_back({key, number});
    }
  }
  if (calls.empty() && (itinerary.sites().empty() || !heard.failure.empty())) pass_on(heard);
  std::vector<std::string> warnings =
      require_a_case(heard, itinerary, !seen.calls.empty(), !calls.empty());

  std::size_t done = 0;
  for (const TimerCall& call : calls) {
    for (const std::string& name : environments)
      done += log.replicates_of(call, name).empty() ? 0 : 1;
  }
  for (const auto& [call, evidence] : seen.failures)
    warnings.push_back(
        fmt::format("the set-up of {} failed: {}", to_text(itinerary.labels(call)), evidence));
  Table table = table_of_cases(plan.scenario, map_each(calls, [&](const TimerCall& call) {
                                 return itinerary.labels(call);
                               }));
  table.footer = {fmt::format("{} to run{}",
                              counted((calls.size() * environments.size()) - done, "case"),
                              done > 0 ? ", " + with_commas(done) + " already finished" : "")};
  print(table);
  tell_of_trouble(heard, warnings);
  return heard.failure.empty() ? 0 : 1;
}

bool has_a_fault(const ScriptLog& log, const std::vector<TimerCall>& calls) {
  return std::ranges::any_of(log.records(), [&](const auto& entry) {
    return std::ranges::any_of(entry.second,
                               [](const auto& one) { return is_fault(one.second.outcome); }) &&
           contains(calls, entry.first.first);
  });
}

}  // namespace

int run_script(PlannedRun& run, const fs::path& output, const RunOptions& options) {
  if (options.dry_run) return list_cases(run, stored_log(output, run, options.again));
  const Itinerary unused{run.picks};  // It refuses a bad -a before anything is written.
  OpenRun open{run, output, options};
  ScriptLog& log = open.script_log();
  Itinerary itinerary{run.picks, log.listing()};
  ScriptOutput heard;
  std::vector<std::string> warnings;
  bool failed = false;
  open.work([&](const std::vector<Pool*>& pools, const Observer& observer) {
    ScriptRunner runner{open.results(), log,
                        itinerary,      *pools.at(0),
                        observer,       [&](const ScriptNote& note) { open.append(note); }};
    heard = runner.run();
    observer.pause();
    pass_on(heard);
    warnings = require_a_case(heard, itinerary, runner.has_met_a_timer() || !log.records().empty(),
                              !runner.calls().empty());
    if (heard.failure.empty()) require_arms(itinerary.sites(), run.plan.definition.references);
    failed = has_a_fault(log, runner.calls()) || !heard.failure.empty();
  });
  open.finish([&](const Results& results) { print_report(results, output); });
  tell_of_trouble(heard, warnings);
  return failed ? 1 : 0;
}

}  // namespace ksweep::cli
