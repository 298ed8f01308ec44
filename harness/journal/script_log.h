#pragma once

#include "harness/journal/results.h"

namespace ksweep {

/// A line of a script's journal that is no record.
struct ScriptNote {
  Listing listing;         ///< With only the sites that are new, or whose labels have changed.
  bool has_ended = false;  ///< Its command has timed all the cases that it was asked for.
  std::vector<Source> sources;
  Nanos written{};  ///< Since 1970.
};

/// What the journals of a script hold. A script's grid is not known before the script has run, so
/// its headers have none, and its records are found by their timer calls.
class ScriptLog {
 public:
  /// By replicate.
  using Replicates = std::map<std::int64_t, Record>;
  /// By timer call and environment.
  using Records = std::map<std::pair<TimerCall, std::string>, Replicates>;

  void add(ScriptNote note);
  /// It takes the place of an earlier one, and a pending one only removes that.
  void add(Record record);

  [[nodiscard]] Listing listing() const;
  [[nodiscard]] const Records& records() const { return records_; }
  /// Empty for a case that has none.
  [[nodiscard]] const Replicates& replicates_of(const TimerCall& call,
                                                const std::string& environment) const;
  /// Forgets the records for which that holds.
  void drop_if(const std::function<bool(const Record&)>& is_dropped);

  /// With the grid of the cases that have a record.
  [[nodiscard]] Results results(Header header) const;

 private:
  std::multimap<Nanos, ScriptNote> notes_;
  Records records_;
  std::set<Source> sources_;
};

}  // namespace ksweep
