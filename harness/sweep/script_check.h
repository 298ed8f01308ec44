#pragma once

#include "harness/cases/itinerary.h"
#include "harness/checking/partners.h"
#include "harness/journal/script_log.h"
#include "harness/sweep/attempt.h"

namespace ksweep {

/// A timer call in one environment.
using ScriptCase = std::pair<TimerCall, std::string>;

/// Checks a script's cases by their partners.
class ScriptCheck {
 public:
  ScriptCheck(Itinerary& itinerary, std::vector<std::string> references);
  ScriptCheck(ScriptCheck&&) = delete;  // Its partners call back into it.

  /// For the case's Arm.
  decltype(Arm::check) check_for(const ScriptCase& one);
  /// Those that may have changed since the last call. With `all`, every one, since the labels in
  /// their texts may have changed too.
  std::vector<std::pair<ScriptCase, Verdict>> take_verdicts(bool all = false);
  /// An earlier command left no answers. These are the cases that must be examined again, in the
  /// script's order, for its cases to meet the new ones.
  std::vector<ScriptCase> cases_to_reunite(const ScriptLog& log);

 private:
  [[nodiscard]] const Site& site_of(const ScriptCase& one) const;
  [[nodiscard]] bool is_reference(const ScriptCase& one) const;
  [[nodiscard]] Partners::Relation relation(const ScriptCase& one, const ScriptCase& other) const;
  std::string name(const ScriptCase& one, const ScriptCase& other);

  Itinerary* itinerary_;
  std::vector<std::string> references_;
  std::vector<ScriptCase> cases_;  ///< By their numbers as arms.
  std::optional<std::string> latest_site_;
  Partners partners_;
};

}  // namespace ksweep
