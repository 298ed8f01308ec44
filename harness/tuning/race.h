#pragma once

#include <array>
#include <cmath>
#include <functional>
#include <set>

#include "harness/core/record.h"
#include "harness/tuning/space.h"

namespace ksweep::tuning {

/// A round of the race: a brief timing of each candidate that is still in contention.
struct Round {
  double budget_share;  ///< Of --budget, for each timing.
  double within;        ///< To enter it, a candidate is at most so many times the leader's time,
  std::size_t most;     ///< and among so many of the best.
};

/// A brief timing can read far too slow on a busy machine, and never too fast. So the first cuts
/// are wide.
inline constexpr std::array rounds{Round{0.02, INFINITY, SIZE_MAX},
                                   Round{0.02, 3, 128},
                                   Round{0.04, 2, 48},
                                   Round{0.04, 1.5, 24},
                                   Round{0.08, 1.3, 12},
                                   Round{0.08, 1.2, 8},
                                   Round{0.08, 1.15, 6}};

/// The share of --budget for the timing of TuningStage::settling.
inline constexpr double settling_share = 0.5;

/// The records of one shape, and the way to more.
struct Trials {
  /// A candidate's, in the order of their stages.
  std::function<std::vector<Record>(Candidate)> known;
  /// Makes a candidate's record of that turn.
  std::function<void(Candidate, Turn)> run;
};

struct Standing {
  Candidate candidate = 0;
  double time_ns = 0;  ///< Its best time.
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
    std::map<Turn, double> times_ns;
    bool is_falling = false;  ///< One of its timings ended much faster than it began.
    bool is_dropped = false;
    bool is_checked = false;  ///< As far as it can be.
    bool lacks_check = false;
    std::optional<double> retimed_ns;  ///< Its check found that its brief timings missed work.
  };

  [[nodiscard]] bool is_out(Candidate candidate) const;
  /// So that one without a reference cannot pass for a scenario that has none.
  void check_each_impl();
  void load(Candidate candidate);
  /// Does nothing if it has a record of that turn, or has been dropped.
  void time(Candidate candidate, Turn turn);
  [[nodiscard]] double best_time(Candidate candidate, Turn last) const;
  void search(const std::vector<Candidate>& hints);
  /// Sorts them by their times up to `last`. A leader is checked, and taken out if it fails.
  void rank(std::vector<Candidate>& field, Turn last);
  /// Times for longer those that may be faster once warm, and ranks them again if any is.
  void settle();
  [[nodiscard]] bool is_spent(Turn last, double share) const;

  const Space* space_;
  const Shape* shape_;
  Trials trials_;
  std::optional<Nanos> time_;
  std::map<Candidate, Entrant> entrants_;
  std::map<std::pair<Turn, Candidate>, Nanos> costs_;
  std::map<Turn, Nanos> turn_costs_;
  bool any_has_check_ = false;
  bool any_is_checked_ = false;
  std::set<Candidate> outgrown_;  ///< Their checks found the reference too large or too slow.
  bool is_confirmed_ = false;
  std::vector<Standing> standings_;
};

}  // namespace ksweep::tuning
