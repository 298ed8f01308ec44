#include "harness/tuning/verdicts.h"

#include <cmath>

#include "harness/core/ranges.h"
#include "harness/tuning/finalists.h"
#include "harness/tuning/kernel_winners.h"

namespace ksweep::tuning {
namespace {

/// What the rules may ask of a shape.
Case features_of(const Space& space, const Shape& shape) {
  const Draws& draws = space.grid().draws();
  return without(space.sizes_of(shape), {draws.axis, draws.weighted ? calls_column : ""});
}

/// Those that failed at some shape, and so may at one that was not measured.
std::vector<Candidate> suspects(const Results& results) {
  std::vector<Candidate> found;
  for (const auto& [index, record] : results.records) {
    if (is_fault(record.outcome))
      found.push_back(index -
                      results.grid().first_along(results.header.plan.settings.tuning->over, index));
  }
  return found;
}

std::optional<Candidate> least_regret_everywhere(const std::vector<Confirmed>& shapes) {
  return best_single(map_each(shapes, [](const Confirmed& shape) {
    return map_each(keys_of(shape.finalists),
                    [&](Candidate one) { return Standing{one, shape.regret(one)}; });
  }));
}

/// Shards and refinements choose finalists by some shapes alone, so those of all may be poor ones.
/// The doubt goes to `single`: it counts by its best time, and any other by its latest.
std::optional<Candidate> better_single(const Results& results, const std::vector<Confirmed>& shapes,
                                       Candidate single) {
  AllStandings standings;
  for (const Confirmed& shape : shapes) {
    if (shape.finalists.empty()) continue;
    std::vector<Standing>& own = standings.emplace_back();
    for (const Candidate candidate : shape.shape->candidates) {
      const auto records = results.replicates_of(shape.shape->index + candidate);
      if (records.empty() || !std::ranges::all_of(records, [](auto* one) { return may_win(*one); }))
        continue;
      const auto times = map_each(records, [](auto* one) { return one->timing.value().median_ns; });
      own.push_back(
          {candidate, candidate == single ? std::ranges::min(times) / close : times.back()});
    }
  }
  const std::optional<Candidate> best = best_single(standings);
  const bool is_confirmed = std::ranges::all_of(shapes, [&](const Confirmed& shape) {
    return shape.finalists.empty() || shape.finalists.contains(best.value_or(single));
  });
  return is_confirmed ? std::nullopt : best;
}

Example example_of(const Results& results, const Space& space, const Confirmed& shape) {
  Example example{features_of(space, *shape.shape)};
  const Settings& settings = results.header.plan.settings;
  const double most =
      std::max(settings.tuning.value().most_regret.value_or(INFINITY), settings.effect);
  for (const Candidate candidate : shape.tied) {
    const double regret = shape.regret(candidate);
    if (candidate == shape.fastest() || regret < most) example.regrets[candidate] = regret;
  }
  for (const Candidate candidate : shape.shape->candidates) {
    const auto record = results.records.find(shape.shape->index + candidate);
    if (record != results.records.end() && record->second.outcome != Outcome::ok)
      example.failed.insert(candidate);
  }
  return example;
}

/// Shapes that have a winner, and differ only in the refined size, in its order.
using Line = std::vector<std::size_t>;

class CrossoverFinder {
 public:
  CrossoverFinder(const Verdicts& verdicts, const Space& space, const Tuning& tuning)
      : verdicts_(&verdicts), space_(&space), tuning_(&tuning) {}

  [[nodiscard]] std::vector<Crossover> find() const {
    std::map<std::size_t, Line> lines;
    for (std::size_t i = 0; i < verdicts_->shapes.size(); ++i) {
      if (verdicts_->winners[i])
        lines[space_->grid().first_along({tuning_->refine}, verdicts_->shapes[i].shape->index)]
            .push_back(i);
    }
    std::vector<Crossover> found;
    for (auto& [first, line] : lines) {
      std::ranges::sort(line, {}, [this](std::size_t shape) { return size(shape); });
      for (std::size_t i = 1; i < line.size(); ++i) {
        if (const auto crossover = after(line, i - 1)) found.push_back(*crossover);
      }
    }
    return found;
  }

 private:
  [[nodiscard]] std::int64_t size(std::size_t shape) const {
    return size_along(*space_, verdicts_->shapes[shape], tuning_->refine);
  }

  [[nodiscard]] std::optional<Crossover> after(const Line& line, std::size_t place) const {
    const Candidate first = verdicts_->winners[line[place]].value_or(0);
    const Candidate second = verdicts_->winners[line[place + 1]].value_or(0);
    const auto is_tied = [&](std::size_t i, Candidate one) {
      return contains(verdicts_->shapes[line[i]].tied, one);
    };
    if (first == second) return std::nullopt;
    std::size_t low = place;
    std::size_t high = place + 1;
    while (low > 0 && is_tied(low, second) && is_tied(low - 1, first)) --low;
    while (high + 1 < line.size() && is_tied(high, first) && is_tied(high + 1, second)) ++high;
    // The rules may change for the sake of another line, where here one would do for both.
    if (is_tied(low, second) || is_tied(high, first)) return std::nullopt;
    Crossover crossover{line[low], line[high], first, second};
    crossover.at = meeting_size({line.begin() + static_cast<std::ptrdiff_t>(low),
                                 line.begin() + static_cast<std::ptrdiff_t>(high) + 1},
                                first, second);
    for (const std::size_t start : std::set{low, high - 1}) {
      if (size_between(size(line[start]), size(line[start + 1]), tuning_->resolution))
        crossover.gaps.emplace_back(line[start], line[start + 1]);
    }
    return crossover;
  }

  /// Where a line through the log ratios, against the log size, crosses zero.
  [[nodiscard]] double meeting_size(const Line& range, Candidate first, Candidate second) const {
    const double low = std::log(size(range.front()));
    const double high = std::log(size(range.back()));
    std::array<double, 5> sums{};  // Of 1, x, y, xx and xy.
    for (const std::size_t shape : range) {
      const auto& ratios = verdicts_->shapes[shape].ratios;
      if (!ratios.contains({first, second})) continue;
      const double x = std::log(size(shape)) - low;
      const double y = std::log(ratios.at({first, second}).value);
      sums = {sums[0] + 1, sums[1] + x, sums[2] + y, sums[3] + (x * x), sums[4] + (x * y)};
    }
    const auto [count, x, y, xx, xy] = sums;
    if (count < 2) return NAN;
    const double slope = ((count * xy) - (x * y)) / ((count * xx) - (x * x));
    const double zero = low + ((x - (y / slope)) / count);
    return std::exp(slope < 0 && std::isfinite(zero) ? std::clamp(zero, low, high)
                                                     : (low + high) / 2);
  }

  const Verdicts* verdicts_;
  const Space* space_;
  const Tuning* tuning_;
};

}  // namespace

Verdicts judge(const Results& results, const Space& space, std::int64_t replicates) {
  const Settings& settings = results.header.plan.settings;
  Verdicts verdicts{.shapes = confirm(results, space, replicates)};
  if (results.header.plan.autotuning() != nullptr) {
    choose_for_each_key(verdicts, results, space);
    return verdicts;
  }
  std::vector<Example> examples;
  for (const Confirmed& shape : verdicts.shapes) {
    if (!shape.tied.empty()) examples.push_back(example_of(results, space, shape));
  }
  verdicts.rules = make_rules(examples, space.grid().names(), suspects(results), settings.effect,
                              settings.tuning.value().refine);
  for (const Confirmed& shape : verdicts.shapes) {
    std::optional<Candidate>& winner = verdicts.winners.emplace_back();
    if (shape.tied.empty()) continue;
    // Two listed shapes may be alike in all that a rule can ask.
    const Candidate ruled = choose(verdicts.rules, features_of(space, *shape.shape));
    winner = contains(shape.tied, ruled) ? ruled : shape.fastest();
  }
  verdicts.best_single = least_regret_everywhere(verdicts.shapes);
  if (verdicts.best_single)
    verdicts.unconfirmed_single = better_single(results, verdicts.shapes, *verdicts.best_single);
  if (verdicts.unconfirmed_single) verdicts.best_single.reset();
  if (!settings.tuning.value().refine.empty())
    verdicts.crossovers = CrossoverFinder{verdicts, space, *settings.tuning}.find();
  return verdicts;
}

std::vector<Candidate> undecided(const Verdicts& verdicts, std::size_t shape, double effect) {
  const Confirmed& own = verdicts.shapes[shape];
  if (own.tied.empty()) return {};
  const auto open = filter(own.tied, [&](Candidate one) { return own.regret(one) >= effect; });
  const bool matters =
      contains(open, verdicts.winners[shape]) || contains(open, own.shape->baseline);
  return matters ? own.tied : std::vector<Candidate>{};
}

Ratio gain_over(const Verdicts& verdicts, std::size_t shape, std::optional<Candidate> other) {
  const auto& ratios = verdicts.shapes[shape].ratios;
  const std::optional<Candidate>& winner = verdicts.winners[shape];
  return winner && other && ratios.contains({*winner, *other}) ? ratios.at({*winner, *other})
                                                               : Ratio{};
}

bool is_gain(const Ratio& ratio, double effect) {
  return compare::judge(ratio, effect) == compare::Verdict::slower;
}

double mean_gain(const Verdicts& verdicts, std::optional<Candidate> other, double effect) {
  double sum = 0;
  double count = 0;
  for (std::size_t shape = 0; shape < verdicts.shapes.size(); ++shape) {
    const Ratio ratio = gain_over(verdicts, shape, other);
    sum += is_gain(ratio, effect) ? std::log(ratio.value) : 0;
    count += std::isnan(ratio.value) ? 0 : 1;
  }
  return std::exp(sum / count);
}

std::optional<std::int64_t> size_between(std::int64_t low, std::int64_t high, double resolution) {
  if (high - low < 2 || static_cast<double>(high) <= static_cast<double>(low) * (1 + resolution))
    return std::nullopt;
  return std::clamp<std::int64_t>(std::llround(std::sqrt(low) * std::sqrt(high)), low + 1,
                                  high - 1);
}

std::int64_t size_along(const Space& space, const Confirmed& shape, const std::string& axis) {
  return std::get<std::int64_t>(*find_value(space.grid().at(shape.shape->index), axis));
}

}  // namespace ksweep::tuning
