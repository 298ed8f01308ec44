#pragma once

#include <span>

#include "harness/checking/vote.h"
#include "harness/sweep/cell_runner.h"
#include "harness/sweep/kernel_arms.h"
#include "harness/tuning/space.h"

namespace ksweep::autotune {

using Shapes = std::vector<const tuning::Shape*>;
/// Those of one shape.
using Records = std::map<tuning::Candidate, Record>;

inline constexpr Turn checking{TuningStage::check};

/// It gave an answer, right or wrong.
bool has_run(const Record& record);
/// `preferred` if that may win, or else the fastest that may. Empty if none may.
std::optional<tuning::Candidate> right_one(const Records& records, tuning::Candidate preferred);

/// Checks the candidates of one work's launches, on one pool.
class WorkChecker {
 public:
  struct Terms {
    const tuning::Space* space;
    Recorder* recorder;
    KernelArms* arms;
    std::optional<Nanos> time_each;  ///< After so long, a shape gets no new candidate.
    std::int64_t compilers;
  };

  WorkChecker(const Terms& terms, CellRunner& runner, Shapes shapes);
  void run();

 private:
  /// By launch.
  using Held = std::map<std::size_t, tuning::Candidate>;

  /// Runs a case of the first stage, and records nothing.
  Record run_case(std::size_t index, const ArmChange& change);
  /// Gives the answer to the vote, under that number.
  static void enter(Arm& arm, Vote& vote, std::size_t number);
  void examine_references();
  void find_right_company();
  /// Checks the first of `rest`.
  Record try_one(const tuning::Shape& shape, std::span<const tuning::Candidate> rest, Vote& vote);
  [[nodiscard]] Records known_at(const tuning::Shape& shape) const;
  [[nodiscard]] bool has_time(const Records& known) const;
  /// Gives the records that it made. With `again`, it repeats the checks that are known.
  Records check(const tuning::Shape& shape, bool again);

  Terms terms_;
  CellRunner* runner_;
  Shapes shapes_;
  const Plan* plan_;
  const Work* work_;
  bool has_begun_ = false;
  std::list<KeptArm> references_;
  Held held_;  ///< In place of the plan's.
};

}  // namespace ksweep::autotune
