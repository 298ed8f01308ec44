#pragma once

#include <set>

#include "harness/cases/values.h"
#include "harness/core/script.h"

namespace ksweep {

/// The sites that a script is known to have, their labels, and which of them `-a` picks. It holds
/// each pass through the script to the earlier ones.
class Itinerary {
 public:
  /// `stored` comes from earlier commands. Throws InputError for a pick that cannot be read.
  explicit Itinerary(const std::vector<AxisText>& picks, Listing stored = {});

  /// The script starts again.
  void restart() { met_.clear(); }
  /// These two throw InputError if the script has taken another path than before.
  void meet(const std::string& key, const Site& site);
  void end();

  [[nodiscard]] const Site& site(const std::string& key) const { return sites_.at(rows_.at(key)); }
  /// These two are about the sites that this command has met.
  [[nodiscard]] bool has_met(const std::string& key) const { return rows_.contains(key); }
  [[nodiscard]] const std::vector<Site>& sites() const { return sites_; }
  /// The keys of all the known sites, in the script's order.
  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] bool has_picks() const { return !picks_.empty(); }
  /// Without a number, whether any of the site's calls may be picked.
  bool is_picked(const std::string& key, std::optional<std::int64_t> number = {});
  /// They can change until the script has ended.
  Case labels(const TimerCall& call);
  const Listing& listing();

  /// Throws InputError if no site had the name of a pick, or if none was picked. Returns a warning
  /// for each value that no site had.
  [[nodiscard]] std::vector<std::string> review_picks() const;

 private:
  struct Pick {
    std::string name;
    std::string text;
    std::vector<std::string> values;
    std::vector<Value> offered;  ///< What the sites had.
  };

  std::vector<Value> values_for(const std::string& name, const std::string& key);
  /// A known site that this pass has not met, as text. Empty if there is none.
  [[nodiscard]] std::string first_missed() const;

  std::vector<Pick> picks_;
  bool has_picked_ = false;
  Listing listing_;
  bool needs_labels_ = false;
  std::vector<Site> sites_;
  std::map<std::string, std::size_t> rows_;  ///< By key, the place in `sites_`.
  std::set<std::string> met_;                ///< In this pass.
};

}  // namespace ksweep
