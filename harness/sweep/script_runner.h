#pragma once

#include "harness/sweep/script_check.h"
#include "harness/sweep/script_cursor.h"
#include "harness/sweep/sweep.h"

namespace ksweep {

/// Times the cases of a script that its log lacks. The script decides their order.
class ScriptRunner {
 public:
  using NoteSink = std::function<void(const ScriptNote&)>;

  /// `known` has the header, and the sources of the run so far.
  ScriptRunner(Results& known, ScriptLog& log, Itinerary& itinerary, Pool& pool,
               const Observer& observer, NoteSink note_sink);

  /// Gives what the script printed when it last ran. Throws InputError if it takes another path.
  ScriptOutput run();
  /// Whether the script called any timer, picked or not.
  [[nodiscard]] bool has_met_a_timer() const { return has_met_a_timer_; }
  /// Those that this command picked, in the script's order.
  [[nodiscard]] const std::vector<TimerCall>& calls() const { return calls_; }

 private:
  ScriptOutput run_first_pass();
  void visit(const Arrival& arrival);
  void run_replicates();
  void reunite_partners();
  ScriptOutput run_last_pass();

  ScriptCursor& cursor(const std::string& environment);
  [[nodiscard]] Case point_of(const ScriptCase& one) const;
  [[nodiscard]] bool has_failed(const ScriptCase& one) const;
  [[nodiscard]] bool is_due(const ScriptCase& one, std::int64_t replicate) const;
  /// In every environment in which it has not failed, and in turns.
  void time(const TimerCall& call, std::int64_t replicate);
  Arm arm_for(const ScriptCase& one, std::int64_t replicate);
  /// Tries again in a fresh process what an earlier case may have made fail.
  Record confirm(const ScriptCase& one, Record record, std::int64_t replicate, bool has_company);
  void add_trace_to(Record& record, const ScriptCase& one);
  void update_verdicts(bool all);

  void commit(const ScriptCase& one, Record record, std::int64_t replicate);
  /// Writes what has changed of the listing.
  void note(bool has_ended);
  std::vector<Source> new_among(std::vector<Source> sources);

  Results* known_;
  const Settings* settings_;
  ScriptLog* log_;
  Itinerary* itinerary_;
  Pool* pool_;
  const Observer* observer_;
  NoteSink note_sink_;
  std::vector<std::string> environments_;
  std::string leader_;  ///< The environment whose script decides the cases, and is heard.
  std::map<std::string, ScriptCursor> cursors_;
  std::map<std::string, ScriptCursor> tracers_;
  ScriptCheck check_;
  Listing noted_;
  std::optional<bool> noted_end_;
  std::vector<TimerCall> calls_;
  std::set<ScriptCase> timed_;  ///< By this command.
  bool has_met_a_timer_ = false;
  bool is_output_stale_ = false;  ///< A timer has returned another time than its case now has.
};

}  // namespace ksweep
