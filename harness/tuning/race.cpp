#include "harness/tuning/race.h"

#include <set>

#include "harness/cases/settings.h"
#include "harness/core/ranges.h"
#include "harness/expression/distributions.h"

namespace ksweep::tuning {
namespace {

constexpr Turn first_round{TuningStage::race};
constexpr Turn settling{TuningStage::settling};
constexpr Turn checking{TuningStage::check};

/// The first round may take this share of a shape's time, and the later rounds the rest.
constexpr double search_share = 0.6;
/// A settling timing begins only within this share, since it cannot be cut short.
constexpr double settled_share = 0.9;
/// In the first round, three candidates in four are neighbours of so many of the best.
constexpr std::size_t explored = 6;
/// Brief timings cannot tell which candidates warm up slowly, so this many of the best get a longer
/// one. Whenever a candidate then reads `warm_gain` times faster, this many after it get one too.
constexpr std::size_t least_settled = 6;
constexpr double warm_gain = 1.25;
/// A shape is given up once its reference has been too large or too slow for so many candidates.
constexpr std::size_t most_outgrown = 3;

}  // namespace

Race::Race(const Space& space, const Shape& shape, Trials trials, std::optional<Nanos> time)
    : space_(&space), shape_(&shape), trials_(std::move(trials)), time_(time) {}

void Race::load(Candidate candidate) {
  const std::vector<Record> records = trials_.known(candidate);
  if (records.empty()) return;
  Entrant& entrant = entrants_[candidate];
  for (const Record& record : records) {
    Nanos& cost = costs_[{record.turn(), candidate}];
    turn_costs_[record.turn()] += record.wall - std::exchange(cost, record.wall);
    is_confirmed_ = is_confirmed_ || record.tuning_stage == TuningStage::confirmation;
    const Measurement* const timing = valid_timing(record);
    if (timing == nullptr) {
      entrant.is_dropped = true;
    } else if (record.turn() < checking) {
      const bool falls = timing->latest_ns * warm_gain < timing->median_ns;
      entrant.is_falling = entrant.is_falling || (falls && record.turn() < settling);
      entrant.times_ns[record.turn()] =
          falls && record.turn() == settling ? timing->latest_ns : timing->median_ns;
    } else if (record.turn() == checking) {
      entrant.is_checked = true;
      any_has_check_ = any_has_check_ || !has_no_check(record);
      any_is_checked_ = any_is_checked_ || record.checked;
      if (has_outgrown_reference(record)) outgrown_.insert(candidate);
      entrant.lacks_check = has_no_check(record);
      entrant.is_dropped = entrant.is_dropped || (!record.checked && !entrant.lacks_check);
      if (timing->one_by_one && records[0].timing && !records[0].timing->one_by_one)
        entrant.retimed_ns = timing->median_ns;
    }
  }
}

void Race::time(Candidate candidate, Turn turn) {
  if (const auto known = entrants_.find(candidate);
      known != entrants_.end() &&
      (known->second.is_dropped || known->second.times_ns.contains(turn)))
    return;
  trials_.run(candidate, turn);
  load(candidate);
}

bool Race::is_out(Candidate candidate) const {
  const Entrant& entrant = entrants_.at(candidate);
  return entrant.is_dropped || (entrant.lacks_check && any_has_check_) ||
         (!any_is_checked_ && outgrown_.size() >= most_outgrown);
}

bool Race::may_win(Candidate candidate) {
  if (!entrants_.contains(candidate)) return false;
  if (!is_out(candidate) && !entrants_.at(candidate).is_checked) {
    trials_.run(candidate, checking);
    load(candidate);
  }
  return !is_out(candidate);
}

double Race::best_time(Candidate candidate, Turn last) const {
  const Entrant& entrant = entrants_.at(candidate);
  double best = INFINITY;
  for (const auto& [turn, time_ns] : entrant.times_ns)
    best = turn <= last ? std::min(best, time_ns) : best;
  return entrant.retimed_ns.value_or(best);
}

bool Race::is_spent(Turn last, double share) const {
  Nanos spent{};
  for (const auto& [own, cost] : turn_costs_)
    spent += own <= last || (own == checking && last == first_round) ? cost : Nanos{};
  return time_ && spent >= *time_ * share;
}

void Race::rank(std::vector<Candidate>& field, Turn last) {
  const auto key = [&](Candidate one) { return std::pair{best_time(one, last), one}; };
  // A wrong kernel is often the fastest, and must not set the pace for the others.
  while (true) {
    std::erase_if(field, [this](Candidate one) { return is_out(one); });
    std::ranges::sort(field, {}, key);
    if (field.empty() || entrants_.at(field[0]).is_checked) return;
    for (const Candidate leader : field) {
      if (may_win(leader)) break;
    }
  }
}

void Race::search(const std::vector<Candidate>& hints) {
  const std::vector<Candidate>& all = shape_->candidates;
  const auto is_untried = [&](Candidate one) {
    return std::ranges::binary_search(all, one) &&
           // Under --over autotune, only those that have been checked enter.
           (entrants_.contains(one)
                ? !is_out(one) && !entrants_.at(one).times_ns.contains(first_round)
                : !shape_->trial);
  };
  time(shape_->baseline, first_round);
  for (const Candidate hint : hints) {
    if (!is_confirmed_ && is_untried(hint)) time(hint, first_round);
  }
  std::vector<Candidate> best = keys_of(entrants_);
  const std::vector<std::int64_t> shuffled = Random{shape_->index}.permutation(all.size());
  auto random = shuffled.begin();
  for (std::size_t step = 0;; ++step) {
    if (time_) rank(best, first_round);
    best.resize(std::min(best.size(), explored));
    while (random != shuffled.end() && !is_untried(all[*random])) ++random;
    if (random == shuffled.end() || is_spent(first_round, search_share)) return;
    std::vector<Candidate> near;
    for (std::size_t i = 0; time_ && step % 4 != 3 && near.empty() && i < best.size(); ++i)
      std::ranges::copy_if(space_->neighbours(best[i]), std::back_inserter(near), is_untried);
    best.push_back(near.empty() ? all[*random] : near[0]);
    time(best.back(), first_round);
  }
}

void Race::check_each_impl() {
  std::set<std::string> impls;
  for (const Candidate candidate : keys_of(entrants_)) {
    const Case point = space_->grid().at(shape_->index + candidate);
    if (!is_out(candidate) && impls.insert(text_of(point, "impl")).second) may_win(candidate);
  }
}

void Race::settle() {
  std::vector<Standing> order = standings_;
  const auto is_level = [this](const Standing& one) {
    return !entrants_.at(one.candidate).is_falling;
  };
  sort_by(order, is_level);
  std::size_t wanted = least_settled + std::ranges::count_if(order, std::not_fn(is_level));
  bool any_warms = false;
  for (std::size_t i = 0; order.size() > 1 && i < std::min(wanted, order.size()); ++i) {
    const auto [candidate, brief_ns] = order[i];
    if (!is_spent(settling, settled_share)) time(candidate, settling);
    if (best_time(candidate, settling) * warm_gain >= brief_ns) continue;
    any_warms = true;
    wanted = std::max(wanted, i + 1 + least_settled);
  }
  std::vector<Candidate> field = map_each(standings_, &Standing::candidate);
  if (!any_warms && std::ranges::none_of(field, [this](Candidate one) { return is_out(one); }))
    return;
  rank(field, settling);
  standings_ =
      map_each(field, [this](Candidate one) { return Standing{one, best_time(one, settling)}; });
}

void Race::run(const std::vector<Candidate>& hints) {
  for (const Candidate candidate : shape_->candidates) load(candidate);
  search(hints);
  check_each_impl();
  // A failure changes who enters each round, so the rounds are gone through until there is none.
  for (std::size_t before = 0; std::exchange(before, costs_.size()) != costs_.size();) {
    std::vector<Candidate> field = keys_of(entrants_);
    rank(field, first_round);
    standings_.clear();
    Turn last = first_round;
    const auto retire = [&](std::size_t kept) {
      for (; field.size() > kept; field.pop_back())
        standings_.push_back({field.back(), best_time(field.back(), last)});
    };
    for (; last.replicate + 1 < std::ssize(rounds) && field.size() > 1 && !is_spent(last, 1);) {
      const Round& round = rounds.at(last.replicate + 1);
      const double slowest = round.within * best_time(field[0], last);
      const auto near = std::ranges::count_if(
          field, [&](Candidate one) { return best_time(one, last) <= slowest; });
      retire(std::clamp<std::size_t>(near, 2, round.most));
      ++last.replicate;
      for (const std::int64_t place :
           Random{shape_->index + last.replicate}.permutation(field.size()))
        time(field[place], last);
      rank(field, last);
    }
    retire(0);
    std::ranges::reverse(standings_);
    settle();
  }
}

}  // namespace ksweep::tuning
