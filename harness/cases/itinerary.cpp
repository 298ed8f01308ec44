#include "harness/cases/itinerary.h"

#include <fmt/format.h>

#include "harness/cases/script_labels.h"
#include "harness/cases/script_sites.h"
#include "harness/core/dtypes.h"
#include "harness/core/errors.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {
namespace {

InputError another_path(const std::string& how) {
  return InputError{
      "the script took another path when it ran again: {}. Its cases must not depend on chance, "
      "the clock, its files or the times that it is given. If the change is meant, add --again",
      how};
}

/// Each would otherwise be compared with every earlier one.
constexpr std::size_t most_offered = 64;

}  // namespace

Itinerary::Itinerary(const std::vector<AxisText>& picks, Listing stored)
    : listing_(std::move(stored)) {
  for (const AxisText& pick : picks)
    picks_.push_back({pick.name, pick.text(), to_texts(parse_values({.name = pick.name}, pick))});
}

std::string Itinerary::first_missed() const {
  if (met_.size() == listing_.sites.size()) return "";
  const auto missed = std::ranges::min_element(listing_.sites, {}, [&](const auto& entry) {
    return std::pair{met_.contains(entry.first), entry.second.position};
  });
  return rows_.contains(missed->first) ? describe(site(missed->first))
                                       : to_text(missed->second.labels);
}

void Itinerary::meet(const std::string& key, const Site& site) {
  if (!listing_.sites.contains(key)) {
    if (met_.size() < listing_.sites.size()) {
      throw another_path(
          fmt::format("it calls a timer with {}, where the earlier run called a timer with {}",
                      describe(site), first_missed()));
    }
    if (listing_.is_whole) throw another_path("it calls one more timer, with " + describe(site));
    listing_.sites.emplace(key, ListedSite{.position = std::ssize(listing_.sites)});
    needs_labels_ = true;
  }
  met_.insert(key);
  if (rows_.try_emplace(key, sites_.size()).second) sites_.push_back(site);
}

void Itinerary::end() {
  if (met_.size() < listing_.sites.size())
    throw another_path("it ended before its timer with " + first_missed());
  listing_.is_whole = true;
}

std::vector<std::string> Itinerary::keys() const {
  std::vector<std::string> all = keys_of(listing_.sites);
  sort_by(all, [this](const std::string& key) { return listing_.sites.at(key).position; });
  return all;
}

// A site is only new once all the stored ones have been met, so none lacks its variables here.
const Listing& Itinerary::listing() {
  if (!std::exchange(needs_labels_, false)) return listing_;
  const Labelling labelling = label_sites(sites_);
  for (const auto& [key, row] : rows_) listing_.sites.at(key).labels = labelling.labels[row];
  listing_.arm_axis = labelling.arm_axis;
  return listing_;
}

Case Itinerary::labels(const TimerCall& call) {
  Case own = listing().sites.at(call.site).labels;
  if (call.number > 1) own.emplace_back(call_axis, call.number);
  return own;
}

std::vector<Value> Itinerary::values_for(const std::string& name, const std::string& key) {
  if (name == repeat_axis) return {spelled_value(text_of(labels({key}), name, "1"))};
  std::vector<Value> values;
  for (const Variable& variable : site(key).variables) {
    if (variable.name == name) values.push_back(variable.value);
  }
  if (name != place_axis) return values;
  for (const Place& place : site(key).places) {
    values.emplace_back(place.line);
    if (!place.result.empty()) values.emplace_back(place.result);
  }
  return values;
}

bool Itinerary::is_picked(const std::string& key, std::optional<std::int64_t> number) {
  bool is_taken = true;
  for (Pick& pick : picks_) {
    if (pick.name == call_axis && !number) continue;
    const std::vector<Value> own = pick.name == call_axis ? std::vector<Value>{number.value_or(1)}
                                                          : values_for(pick.name, key);
    const auto is_asked = [&](const Value& value) {
      const std::string text = to_text(value);
      return text == pick.text || contains(pick.values, text, plain_dtype) ||
             contains(pick.values, text);
    };
    for (const Value& value : own) {
      if (pick.offered.size() < most_offered || is_asked(value)) add_once(pick.offered, value);
    }
    // The label `place` may join the places of several functions.
    const auto is_path = [&](const std::string& path) {
      return pick.name == place_axis && std::ranges::all_of(split(path, '/'), [&](auto& part) {
               return contains(own, Value{part});
             });
    };
    is_taken = is_taken &&
               (std::ranges::any_of(own, is_asked) || std::ranges::any_of(pick.values, is_path));
  }
  has_picked_ = has_picked_ || (is_taken && (number || picks_.empty()));
  return is_taken;
}

std::vector<std::string> Itinerary::review_picks() const {
  std::vector<std::string> names{place_axis, repeat_axis, call_axis};
  for (const Site& one : sites_) {
    for (const Variable& variable : one.variables) add_once(names, variable.name);
  }
  std::vector<std::string> warnings;
  for (const Pick& pick : picks_)
    require_known("axis", pick.name, names, "-a picks a script's cases: ");
  for (const Pick& pick : picks_) {
    const std::vector<std::string> offered = to_texts(pick.offered);
    const std::vector<std::string> absent = filter(pick.values, [&](const std::string& value) {
      return !contains(offered, value) && !contains(offered, plain_dtype(value)) &&
             !(pick.name == place_axis && has_text(value, "/"));
    });
    if (absent.empty() || contains(offered, pick.text) || offered.empty()) continue;
    warnings.push_back(fmt::format("the script has no case with {0}={1}, only with {0}={2}",
                                   pick.name, first_line(join(absent, ","), 100),
                                   abbreviate(pick.offered)));
  }
  if (has_picked_ || picks_.empty()) return warnings;
  throw InputError("-a picks none of the script's cases{}. --dry-run without -a lists them",
                   warnings.empty() ? "" : ": " + warnings[0]);
}

}  // namespace ksweep
