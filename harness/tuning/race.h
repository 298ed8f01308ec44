#pragma once

#include <array>
#include <cmath>
#include <functional>

#include "harness/core/record.h"
#include "harness/tuning/space.h"

namespace ksweep::tuning {

/// A round of the race: a brief look at each candidate that is still in contention.
struct Round {
  double budget_share;  ///< Of --budget, for each look.
  double within;        ///< To enter it, a candidate is at most so many times the leader's time,
  std::size_t most;     ///< and among so many of the best.
};

/// A look can read far too slow on a busy machine, and never too fast. So the first cuts are wide.
inline constexpr std::array rounds{Round{0.02, INFINITY, SIZE_MAX},
                                   Round{0.02, 3, 128},
                                   Round{0.04, 2, 48},
                                   Round{0.04, 1.5, 24},
                                   Round{0.08, 1.3, 12},
                                   Round{0.08, 1.2, 8},
                                   Round{0.08, 1.15, 6}};

/// The share of --budget for a look of stage::settling.
inline constexpr double settling_share = 0.5;

/// The records of one shape, and the way to more.
struct Trials {
  /// A candidate's, in the order of their stages.
  std::function<std::vector<Record>(Candidate)> known;
  /// Makes its record of a round, or of stage::check.
  std::function<void(Candidate, std::int64_t stage)> run;
};

struct Standing {
  Candidate candidate = 0;
  double time_ns = 0;  ///< Its best look.
};

/// Races the candidates of a shape. It runs nothing for which there is a record, so it resumes.
class Race {
 public:
  Race(const Space& space, const Shape& shape, Trials trials, std::optional<Nanos> time);

  /// `hints` are tried first. Unless the shape is confirmed, they are even when the time is spent.
  void run(const std::vector<Candidate>& hints);

  /// Those that may yet win, best first. The first is checked.
  [[nodiscard]] const std::vector<Standing>& standings() const { return standings_; }
  /// Checks it, if that is not yet done.
  bool may_win(Candidate candidate);

 private:
  struct Entrant {
    std::map<std::int64_t, double> times_ns;  ///< By round.
    bool is_falling = false;                  ///< One of its looks ended much faster than it began.
    bool is_dropped = false;
    bool is_checked = false;  ///< As far as it can be.
    bool lacks_check = false;
    std::optional<double> retimed_ns;  ///< Its check found that a look does not time its work.
  };

  [[nodiscard]] bool is_out(Candidate candidate) const;
  /// So that one without a reference cannot pass for a scenario that has none.
  void check_each_impl();
  void load(Candidate candidate);
  void look(Candidate candidate, std::int64_t round);
  [[nodiscard]] double best_time(Candidate candidate, std::int64_t last_round) const;
  void search(const std::vector<Candidate>& hints);
  /// Sorts them by their looks so far, and takes those out that fail their check in the lead.
  void rank(std::vector<Candidate>& field, std::int64_t last_round);
  /// Gives longer looks to those that may be faster once warm, and raises any that then are.
  void settle();
  [[nodiscard]] bool is_spent(std::int64_t last_round, double share) const;

  const Space* space_;
  const Shape* shape_;
  Trials trials_;
  std::optional<Nanos> time_;
  std::map<Candidate, Entrant> entrants_;
  std::map<std::pair<std::int64_t, Candidate>, Nanos> costs_;  ///< By stage.
  std::map<std::int64_t, Nanos> stage_costs_;
  bool any_has_check_ = false;
  bool is_confirmed_ = false;
  std::vector<Standing> standings_;
};

}  // namespace ksweep::tuning
