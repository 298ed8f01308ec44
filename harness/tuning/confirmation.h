#pragma once

#include "harness/compare/comparison.h"
#include "harness/tuning/space.h"

namespace ksweep::tuning {

/// What the confirmation says of a shape. Nothing here comes from the race.
struct Confirmed {
  const Shape* shape = nullptr;
  /// The finalists' records, with their replicates merged. Empty if the shape has no winner.
  std::map<Candidate, Record> finalists;
  /// The second's time over the first's, for each two.
  std::map<std::pair<Candidate, Candidate>, Ratio> ratios;
  /// Those that are not shown to be slower than another, by the effect or more.
  std::vector<Candidate> tied;

  /// A finalist's time over the best one's, less 1.
  [[nodiscard]] double regret(Candidate candidate) const;
  [[nodiscard]] Candidate fastest() const;
  /// Those of a finalist, and of the shape.
  [[nodiscard]] Findings findings(Candidate candidate) const;
};

/// It has a time, and is no check that could not tell.
bool may_win(const Record& record);

/// For each shape that was asked for or has records, from its first so many replicates.
std::vector<Confirmed> confirm(const Results& results, const Space& space,
                               std::int64_t replicates = 1'000'000);

}  // namespace ksweep::tuning
