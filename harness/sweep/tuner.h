#pragma once

#include "harness/sweep/sweep.h"
#include "harness/tuning/verdicts.h"

namespace ksweep {

/// What one call of `run_tuning` is to do.
struct TuningTask {
  std::vector<std::size_t> shapes;  ///< By their indices in the grid.
  std::optional<Nanos> time_each;   ///< For the race at each.
  /// By shape, candidates that are tried first and confirmed in any case.
  std::map<std::size_t, std::vector<tuning::Candidate>> required;
  /// The time since some moment, so that a record's cost includes starting workers.
  std::function<Nanos()> now = [] { return std::chrono::steady_clock::now().time_since_epoch(); };
  ArmChange change;
};

/// Those under which a candidate has that turn.
Settings settings_for(Settings settings, Turn turn);

/// Races the candidates at those shapes and confirms the finalists, as far as `results` lacks that.
void run_tuning(Results& results, const TuningTask& task, const std::vector<Pool*>& pools,
                const Observer& observer);

/// The plan with the sizes at which its crossovers are to be narrowed next, and the task of tuning
/// those. Empty if none is left. Only the crossovers of these `lines` count.
std::optional<std::pair<Plan, TuningTask>> next_refinement(const Results& results,
                                                           const std::set<Case>& lines);

/// The shape of a case without its refined size. One shard has all the shapes of a line.
Case line_through(const Plan& plan, std::size_t index);

}  // namespace ksweep
