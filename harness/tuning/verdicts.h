#pragma once

#include "harness/tuning/confirmation.h"
#include "harness/tuning/rules.h"

namespace ksweep::tuning {

/// Where the winner changes along the refined size, with every other axis fixed.
struct Crossover {
  /// Among the shapes: the last at which the first winner is clearly better, and the first at which
  /// the second is.
  std::size_t below = 0;
  std::size_t above = 0;
  Candidate first = 0;
  Candidate second = 0;
  /// The size at which their times meet, by interpolation. NaN unless both were timed at two sizes.
  double at = 0;
  /// Shapes between which a size is still to be tried.
  std::vector<std::pair<std::size_t, std::size_t>> gaps;
};

/// All that a tuned run has shown.
struct Verdicts {
  std::vector<Confirmed> shapes;
  std::vector<Rule> rules;
  std::vector<std::optional<Candidate>> winners;  ///< For each shape, what the rules give it.
  /// Of the finalists of every shape, the one with the least regret.
  std::optional<Candidate> best_single;
  /// Takes its place, if it is no finalist somewhere and looked clearly better in the race.
  std::optional<Candidate> unconfirmed_single;
  std::vector<Crossover> crossovers;
  std::map<std::size_t, Candidate> by_family;  ///< The winners under --over autotune.
};

Verdicts judge(const Results& results, const Space& space, std::int64_t replicates = 1'000'000);

/// The finalists of a shape that more replicates could tell apart, to some purpose.
std::vector<Candidate> undecided(const Verdicts& verdicts, std::size_t shape, double effect);

/// That candidate's time over the winner's. It has no value if the candidate is no finalist there.
Ratio gain_over(const Verdicts& verdicts, std::size_t shape, std::optional<Candidate> other);
bool is_gain(const Ratio& ratio, double effect);
/// The geometric mean of those over the shapes, in which a tie counts as 1. NaN without a
/// candidate.
double mean_gain(const Verdicts& verdicts, std::optional<Candidate> other, double effect);

/// Midway on a logarithmic scale. Empty if they are within the resolution, or are neighbours.
std::optional<std::int64_t> size_between(std::int64_t low, std::int64_t high, double resolution);
std::int64_t size_along(const Space& space, const Confirmed& shape, const std::string& axis);

}  // namespace ksweep::tuning
