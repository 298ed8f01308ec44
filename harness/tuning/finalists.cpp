#include "harness/tuning/finalists.h"

#include <list>

#include "harness/core/ranges.h"

namespace ksweep::tuning {
namespace {

/// As a multiple of the leader's time in the race.
constexpr double about_the_best = 1.05;
constexpr std::size_t most_covering = 16;

bool is_within(const std::vector<Standing>& standings, Candidate candidate, double factor) {
  const auto found = std::ranges::find(standings, candidate, &Standing::candidate);
  return found != standings.end() && found->time_ns <= factor * standings[0].time_ns;
}

}  // namespace

std::vector<Candidate> covering_candidates(const AllStandings& shapes) {
  std::list<const std::vector<Standing>*> open;
  for (const std::vector<Standing>& standings : shapes) {
    if (!standings.empty()) open.push_back(&standings);
  }
  std::vector<Candidate> chosen;
  while (!open.empty() && chosen.size() < most_covering) {
    std::map<Candidate, double> merits;  // A shape counts a little less for each percent lost.
    for (const auto* const standings : open) {
      const double least = standings->front().time_ns;
      for (const auto& [candidate, time] : *standings) {
        if (time <= about_the_best * least) merits[candidate] += time > 0 ? least / time : 1;
      }
    }
    chosen.push_back(
        std::ranges::max_element(merits, {}, [](const auto& one) { return one.second; })->first);
    open.remove_if([&](const auto* one) { return is_within(*one, chosen.back(), about_the_best); });
  }
  return chosen;
}

std::optional<Candidate> best_single(const AllStandings& shapes) {
  std::map<Candidate, std::pair<std::ptrdiff_t, double>> sums;  // Less the shapes; the logarithms.
  for (const std::vector<Standing>& standings : shapes) {
    for (const auto& [candidate, time] : standings) {
      --sums[candidate].first;
      sums[candidate].second += std::log1p(time);
    }
  }
  const auto best = std::ranges::min_element(sums, {}, [](const auto& one) { return one.second; });
  const auto raced = std::ranges::count_if(shapes, [](const auto& one) { return !one.empty(); });
  return best == sums.end() || -best->second.first < raced ? std::nullopt
                                                           : std::optional{best->first};
}

std::vector<Candidate> choose_finalists(const std::vector<Standing>& standings,
                                        const std::vector<Candidate>& popular,
                                        const std::vector<Candidate>& required,
                                        const std::function<bool(Candidate)>& may_win) {
  std::vector<Candidate> finalists;
  const auto add = [&](Candidate candidate) {
    if (!contains(finalists, candidate) && may_win(candidate)) finalists.push_back(candidate);
  };
  for (const auto& [candidate, time] : standings) {
    if (finalists.size() == 2 || time > close * standings[0].time_ns) break;
    add(candidate);
  }
  for (const Candidate candidate : popular) {
    if (finalists.size() < 4 && is_within(standings, candidate, close)) add(candidate);
  }
  std::ranges::for_each(required, add);
  std::ranges::sort(finalists);
  return finalists;
}

}  // namespace ksweep::tuning
