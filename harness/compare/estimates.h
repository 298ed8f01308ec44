#pragma once

#include "harness/compare/comparison.h"

/// From the replicates of a pair's two cases to an estimate of their ratio.
namespace ksweep::compare {

using Replicates = std::map<std::int64_t, const Record*>;

/// Those that have a time, by their number.
Replicates timed_replicates(const Results& results, std::size_t index, const Options& options);

enum class Pairing : std::uint8_t {
  none,          ///< They are of two runs.
  by_replicate,  ///< The processes of one replicate ran at about the same time.
  by_round,      ///< They took turns.
};

/// It goes by the medians, but where either side stalls, by the means if those say worse of the new
/// side. It notes that in the pair, and sets the pair's times for sums.
Estimate estimate_pair(Pair& pair, const Replicates& before, const Replicates& after,
                       Pairing pairing);

/// Each one's median.
std::vector<double> median_times(const Replicates& replicates);

}  // namespace ksweep::compare
