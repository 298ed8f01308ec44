#pragma once

#include "harness/tuning/race.h"

namespace ksweep::tuning {

/// The race cannot be trusted to order two candidates whose times are within this factor.
inline constexpr double close = 1.15;

/// For each shape, as its race left them.
using AllStandings = std::vector<std::vector<Standing>>;

/// A few candidates of which one is about the best at each shape, the most useful first.
std::vector<Candidate> covering_candidates(const AllStandings& shapes);

/// The one with the least geometric mean of its times, among those that have one at every shape.
std::optional<Candidate> best_single(const AllStandings& shapes);

/// Those to confirm at a shape: its two best, the `popular` ones that come close to them, and all
/// that are `required`. Each may win.
std::vector<Candidate> choose_finalists(const std::vector<Standing>& standings,
                                        const std::vector<Candidate>& popular,
                                        const std::vector<Candidate>& required,
                                        const std::function<bool(Candidate)>& may_win);

}  // namespace ksweep::tuning
