#pragma once

#include "harness/cases/itinerary.h"
#include "harness/cases/script_sites.h"
#include "harness/checking/scratch_file.h"
#include "harness/journal/script_log.h"
#include "harness/sweep/attempt.h"

namespace ksweep {

/// Where a cursor has stopped: at a timer, at the end of a point, or at the end of the script.
struct Arrival {
  protocol::Reached reached;
  TimerCall call;  ///< At the end of a point, the one that would have come next.
  std::optional<protocol::Failure> failure;  ///< Of a point's own code, or of a search.

  [[nodiscard]] bool is_timer() const { return reached.event == protocol::Reached::Event::timer; }
  [[nodiscard]] bool is_end() const { return reached.event == protocol::Reached::Event::end; }
};

/// What one pass through a script gave.
struct ScriptOutput {
  std::string output;   ///< Its standard output,
  std::string errors;   ///< and its standard error.
  std::string failure;  ///< As in protocol::Reached.
  std::vector<std::string> warnings;
  std::vector<std::string> spared_files;  ///< As in protocol::Reached.
};

/// Moves one worker through a script. Each timer that it passes returns the time that the log has
/// for it. Whenever the worker has been stopped, the script starts again.
class ScriptCursor {
 public:
  /// The points that a cursor enters.
  enum class Entry : std::uint8_t {
    sought,  ///< Only the one that it seeks.
    picked,  ///< Those that the itinerary picks. The itinerary also holds the script to its path.
    first_picked,  ///< The same, but only the first of each line.
    recorded,      ///< Those that have a result. Each timer then returns its final time.
  };

  ScriptCursor(Worker& worker, const ScriptLog& log, std::string environment,
               const Settings& settings);

  /// The script starts again, and is from now on followed in this way.
  void begin(Entry entry, Itinerary* itinerary = nullptr, bool writes_files = false);
  /// For the script's launches outside any case, whenever it next starts.
  void steer(autotune::Steering steering) { steering_ = std::move(steering); }
  Arrival next();
  /// It has a failure unless it is at that timer.
  Arrival seek(const TimerCall& call);
  /// Lets a script that has reached its end close its files and exit.
  ScriptOutput finish();

  /// Seeks a timer and gives its case. Throws WorkerUnavailable if the script does not get there.
  Arm arm_for(const TimerCall& call, const Case& point);
  /// The best method for the timer at which it stands.
  [[nodiscard]] Method method() const;

  /// Whether a case has been timed in this process, and may have left it damaged.
  [[nodiscard]] bool is_used() const { return used_generation_ == worker_->generation(); }
  void mark_used() { used_generation_ = worker_->generation(); }
  [[nodiscard]] Worker& worker() const { return *worker_; }

 private:
  [[nodiscard]] bool is_running() const { return generation_ == worker_->generation(); }
  protocol::Advance start();
  protocol::Advance answer();
  bool enters();
  /// Empty where the script only stopped to ask whether to enter a point.
  std::optional<Arrival> arrive(protocol::Reached reached);
  /// Empty if the script is to start again.
  std::optional<Arrival> survive(const protocol::Failure& failure, bool was_used);

  Worker* worker_;
  const ScriptLog* log_;
  std::string environment_;
  const Settings* settings_;
  Entry entry_ = Entry::sought;
  Itinerary* itinerary_ = nullptr;
  bool writes_files_ = false;
  std::optional<autotune::Steering> steering_;
  std::string sought_;
  std::set<std::string> broken_;                     ///< The points whose own code has failed.
  std::map<std::string, std::string> first_points_;  ///< By their lines.
  std::size_t used_generation_ = 0;
  std::vector<std::string> warnings_;
  /// The sites of a pass that ended without the one that was sought, and what then came of that.
  std::optional<std::pair<std::set<std::string>, protocol::Failure>> dead_end_;

  // Of the pass in hand.
  std::size_t generation_ = 0;
  SiteKeys keys_;
  std::set<std::string> met_;
  Arrival here_;
  bool is_in_point_ = false;
  std::int64_t threads_ = 1;
  ScratchFile output_;
  std::string errors_;
};

}  // namespace ksweep
