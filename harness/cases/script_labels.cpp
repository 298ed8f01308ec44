#include "harness/cases/script_labels.h"

#include <algorithm>
#include <optional>
#include <set>

#include "harness/core/call.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

using Kind = Variable::Kind;
using Values = std::vector<std::optional<Value>>;
/// For each site, a number that it shares with the sites from which no label yet tells it apart.
using Groups = std::vector<std::size_t>;

/// A variable across all the sites. Some may lack it.
struct Candidate {
  std::string name;
  Kind kind = Kind::named;
  Values values;

  [[nodiscard]] std::size_t distinct() const {
    std::set<std::optional<Value>> all{values.begin(), values.end()};
    return all.size() - all.count(std::nullopt);
  }
};

std::vector<Candidate> gather(const std::vector<Site>& sites) {
  std::vector<Candidate> candidates;
  std::map<std::string, std::size_t> places;
  for (std::size_t row = 0; row < sites.size(); ++row) {
    for (const Variable& variable : sites[row].variables) {
      const auto [place, added] = places.try_emplace(variable.name, candidates.size());
      if (added) candidates.push_back({variable.name, variable.kind, Values(sites.size())});
      Candidate& candidate = candidates[place->second];
      // A small number is a size of some tensor by chance, so it must be one at every site.
      if (candidate.kind != Kind::named)
        candidate.kind =
            variable.kind == Kind::named ? Kind::named : std::max(candidate.kind, variable.kind);
      candidate.values[row] = variable.value;
    }
  }
  return candidates;
}

Groups refined(const Groups& groups, const Values& values) {
  std::map<std::pair<std::size_t, std::optional<Value>>, std::size_t> numbers;
  Groups finer;
  for (std::size_t row = 0; row < groups.size(); ++row)
    finer.push_back(numbers.try_emplace({groups[row], values[row]}, numbers.size()).first->second);
  return finer;
}

/// Whether it has two values within one group. To be absent is no value.
bool splits(const Groups& groups, const Values& values) {
  std::map<std::size_t, Value> first;
  for (std::size_t row = 0; row < groups.size(); ++row) {
    const std::optional<Value>& value = values[row];
    if (value && first.try_emplace(groups[row], *value).first->second != *value) return true;
  }
  return false;
}

/// The lines that not every site passes through, from the outermost down as far as they tell sites
/// apart. They are named by the variables that they assign to, if those differ as the lines do,
/// since such a name outlasts an edit.
Candidate place_of(const std::vector<Site>& sites) {
  std::map<std::string, std::size_t> passers;
  std::size_t deepest = 1;
  for (const Site& site : sites) {
    const std::vector<std::string> lines = map_each(site.places, &Place::line);
    for (const std::string& line : std::set(lines.begin(), lines.end())) ++passers[line];
    deepest = std::max(deepest, lines.size());
  }
  const auto spelled = [&](std::size_t depth, bool by_result) {
    const auto text_of_site = [&](const Site& site) {
      std::vector<Place> own =
          filter(site.places, [&](const Place& one) { return passers[one.line] < sites.size(); });
      if (own.empty() && !site.places.empty()) own = {site.places.back()};
      own.resize(std::min(own.size(), depth));
      const auto texts = map_each(own, [&](const Place& one) {
        return by_result && !one.result.empty() ? one.result : one.line;
      });
      return std::optional<Value>{join(texts, "/")};
    };
    return Candidate{place_axis, Kind::place, map_each(sites, text_of_site)};
  };
  const std::size_t all = spelled(deepest, false).distinct();
  std::size_t depth = 1;
  while (spelled(depth, false).distinct() < all) ++depth;
  return spelled(depth, spelled(depth, true).distinct() == all);
}

/// Numbers the sites of each group.
Candidate repeats_in(const Groups& groups) {
  std::map<std::size_t, std::int64_t> counts;
  return {repeat_axis, Kind::trait, map_each(groups, [&](std::size_t group) {
            return std::optional<Value>{++counts[group]};
          })};
}

class Choice {
 public:
  explicit Choice(std::size_t sites) : groups_(sites), before_kind_(sites) {}

  /// Candidates must come best first.
  bool takes(const Candidate& candidate) {
    if (std::exchange(kind_, candidate.kind) != kind_) before_kind_ = groups_;
    if (!is_wanted(candidate)) return false;
    groups_ = refined(groups_, candidate.values);
    taken_.push_back(candidate.values);
    return true;
  }

  [[nodiscard]] Candidate repeats() const { return repeats_in(groups_); }

 private:
  [[nodiscard]] bool is_wanted(const Candidate& candidate) const {
    if (kind_ == Kind::named) return true;
    // The sizes of a shape are all kept, even if one of them would tell the shapes apart.
    if (kind_ <= Kind::size) {
      const Groups& groups = kind_ == Kind::field ? Groups(groups_.size()) : before_kind_;
      return splits(groups, candidate.values) && !contains(taken_, candidate.values);
    }
    // A counter of all the calls would hide that the other labels make a grid.
    const bool counts_all = kind_ == Kind::counter && candidate.distinct() > repeats().distinct();
    return !counts_all && splits(groups_, candidate.values);
  }

  Groups groups_;
  Groups before_kind_;  ///< As they were before the first candidate of this kind.
  Kind kind_ = Kind::named;
  std::vector<Values> taken_;
};

std::string arm_axis_among(const std::vector<Candidate>& labels, const std::vector<Site>& sites) {
  for (const Site& site : sites) {
    if (!site.line_arg.empty()) return site.line_arg;
  }
  std::string axis;
  for (const Candidate& label : labels) {
    const bool has_names = std::ranges::all_of(label.values, [](const std::optional<Value>& one) {
      const auto* const text = one ? std::get_if<std::string>(&*one) : nullptr;
      return text != nullptr && !contains(dtype_names, *text);
    });
    if (has_names && label.distinct() > 1 && label.kind != Kind::tuple && label.kind != Kind::trait)
      axis = label.name;
  }
  return axis;
}

}  // namespace

Labelling label_sites(const std::vector<Site>& sites) {
  const std::vector<Candidate> candidates = joined(gather(sites), {place_of(sites)});
  std::vector<const Candidate*> best_first =
      map_each(candidates, [](const Candidate& one) { return &one; });
  sort_by(best_first, [](const Candidate* one) { return one->kind; });
  Choice choice{sites.size()};
  std::set<std::string> names;
  for (const Candidate* const candidate : best_first) {
    if (choice.takes(*candidate)) names.insert(candidate->name);
  }
  if (names.size() == names.count("threads")) names.insert(place_axis);
  std::vector<Candidate> chosen =
      filter(candidates, [&](const Candidate& one) { return names.contains(one.name); });
  if (Candidate repeats = choice.repeats(); repeats.distinct() > 1)
    chosen.push_back(std::move(repeats));

  Labelling labelling{std::vector<Case>(sites.size()), arm_axis_among(chosen, sites)};
  for (const Candidate& label : chosen) {
    for (std::size_t row = 0; row < sites.size(); ++row) {
      if (const std::optional<Value>& value = label.values[row])
        labelling.labels[row].emplace_back(label.name, *value);
    }
  }
  return labelling;
}

}  // namespace ksweep
