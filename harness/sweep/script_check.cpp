#include "harness/sweep/script_check.h"

#include <fmt/format.h>

#include "harness/cases/script_sites.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"

namespace ksweep {

ScriptCheck::ScriptCheck(Itinerary& itinerary, std::vector<std::string> references)
    : itinerary_(&itinerary),
      references_(std::move(references)),
      partners_({[this](std::size_t arm, std::size_t other) {
                   return relation(cases_[arm], cases_[other]);
                 },
                 [this](std::size_t arm) { return is_reference(cases_[arm]); },
                 [this](std::size_t arm, std::size_t other) {
                   return name(cases_[arm], cases_[other]);
                 }}) {}

const Site& ScriptCheck::site_of(const ScriptCase& one) const {
  return itinerary_->site(one.first.site);
}

bool ScriptCheck::is_reference(const ScriptCase& one) const {
  return std::ranges::any_of(references_,
                             [&](const auto& text) { return is_arm(site_of(one), text); });
}

Partners::Relation ScriptCheck::relation(const ScriptCase& one, const ScriptCase& other) const {
  using enum Partners::Relation;
  const Site& own = site_of(one);
  const Site& theirs = site_of(other);
  if (one.second != other.second || !may_be_partners(own, theirs)) return none;
  const auto is_its_reference = [&](const std::string& text) {
    return stands_for(theirs, text, own);
  };
  if (one.first.number == other.first.number && !is_reference(one) &&
      std::ranges::any_of(references_, is_its_reference))
    return reference;
  if (is_repeat(own, theirs)) return repeat;
  if (!differ_in_a_setting(own, theirs)) return partner;
  return have_named_arms(own, theirs) ? none : distant;
}

std::string ScriptCheck::name(const ScriptCase& one, const ScriptCase& other) {
  const Case theirs = itinerary_->labels(other.first);
  Case own = filter(itinerary_->labels(one.first),
                    [&](const auto& entry) { return !contains(theirs, entry); });
  if (own.empty()) own = {{call_axis, one.first.number}};
  return label(to_text(own), 60);
}

decltype(Arm::check) ScriptCheck::check_for(const ScriptCase& one) {
  add_once(cases_, one);
  const std::size_t arm = std::ranges::find(cases_, one) - cases_.begin();
  return [this, arm](const protocol::Prepare& request, const Exchange& exchange,
                     const CheckOptions& options) {
    const std::string& key = cases_[arm].first.site;
    const Site& latest = itinerary_->site(std::exchange(latest_site_, key).value_or(key));
    // perf_report goes through all the lines at one x before the next.
    if (!latest.line_arg.empty() && !may_be_partners(latest, itinerary_->site(key)))
      partners_.drop_answers();
    partners_.examine(arm, request, exchange, options);
    return partners_.verdict(arm);
  };
}

std::vector<std::pair<ScriptCase, Verdict>> ScriptCheck::take_verdicts(bool all) {
  const std::set<std::size_t> news = partners_.take_news();
  std::vector<std::pair<ScriptCase, Verdict>> verdicts;
  for (std::size_t arm = 0; arm < cases_.size(); ++arm) {
    if (all ? partners_.has_examined(arm) : news.contains(arm))
      verdicts.emplace_back(cases_[arm], partners_.verdict(arm));
  }
  return verdicts;
}

std::vector<ScriptCase> ScriptCheck::cases_to_reunite(const ScriptLog& log) {
  const auto first_record = [&](const ScriptCase& one) -> const Record& {
    return log.replicates_of(one.first, one.second).begin()->second;
  };
  const std::vector<ScriptCase> timed = filter(keys_of(log.records()), [&](const ScriptCase& one) {
    return itinerary_->has_met(one.first.site) &&
           !log.replicates_of(one.first, one.second).empty() &&
           first_record(one).outcome == Outcome::ok;
  });
  const std::set<ScriptCase> examined{cases_.begin(), cases_.end()};
  const auto is_new = [&](const ScriptCase& one) { return examined.contains(one); };
  const std::vector<ScriptCase> old = filter(timed, std::not_fn(is_new));
  const auto sizes_of = [&](const ScriptCase& one) {
    return filter(site_of(one).variables,
                  [](const Variable& variable) { return variable.name == "shapes"; });
  };
  const auto may_share_inputs = [&](const ScriptCase& one, const ScriptCase& other) {
    const auto numbers = [&](const ScriptCase& own) {
      return filter(itinerary_->labels({own.first.site}),
                    [](const auto& entry) { return is_size(entry.second); });
    };
    return numbers(one) == numbers(other) ||
           (!sizes_of(one).empty() && std::ranges::equal(sizes_of(one), sizes_of(other), {},
                                                         &Variable::value, &Variable::value));
  };
  std::set<ScriptCase> wanted;
  for (const ScriptCase& one : filter(timed, is_new)) {
    for (const ScriptCase& other : old) {
      const bool could_change = !first_record(one).checked || !first_record(other).checked ||
                                is_reference(one) || is_reference(other);
      if (could_change && relation(one, other) != Partners::Relation::none &&
          may_share_inputs(one, other))
        wanted.insert({one, other});
    }
  }
  std::vector<ScriptCase> cases{wanted.begin(), wanted.end()};
  sort_by(cases, [&](const ScriptCase& one) {
    return std::pair{itinerary_->listing().sites.at(one.first.site).position, one.first.number};
  });
  return cases;
}

}  // namespace ksweep
