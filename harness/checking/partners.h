#pragma once

#include <deque>
#include <set>

#include "harness/checking/arm_judge.h"
#include "harness/checking/check.h"

namespace ksweep {

/// Checks arms that have no reference, such as a script's, by each other. An arm's *partner* is a
/// plain PyTorch arm that read the same inputs and gave the same shapes. Arms go by numbers.
class Partners {
 public:
  /// What the second of two arms may be to the first.
  enum class Relation : std::uint8_t {
    none,
    repeat,   ///< It is no partner if it also does the very same work.
    distant,  ///< It may be meant to compute something else, so any nearer partner outweighs it.
    partner,
    reference,
  };

  struct Roster {
    std::function<Relation(std::size_t arm, std::size_t other)> relation;
    std::function<bool(std::size_t arm)> is_reference;
    /// What tells the arm from the other, for a message.
    std::function<std::string(std::size_t arm, std::size_t other)> name;
  };

  explicit Partners(Roster roster) : roster_(std::move(roster)) {}

  /// Keeps the answer of the arm that the worker holds, and compares it with the earlier ones.
  void examine(std::size_t arm, const protocol::Prepare& request, const Exchange& exchange,
               const CheckOptions& options);
  /// No later arm can be a partner of those so far.
  void drop_answers() { kept_.clear(); }

  [[nodiscard]] bool has_examined(std::size_t arm) const { return states_.contains(arm); }
  /// By what is known so far. A later arm can change it.
  [[nodiscard]] Verdict verdict(std::size_t arm) const;
  /// The arms whose verdicts may have changed since the last call.
  std::set<std::size_t> take_news() { return std::exchange(news_, {}); }

 private:
  /// What one comparison showed of an arm.
  struct Meeting {
    Agreement agreement;
    bool is_with_reference = false;
    bool is_distant = false;
    bool is_same_work = false;
    bool is_narrow = false;
    std::vector<std::string> unmatched;
  };

  struct State {
    std::optional<Finding> why_unchecked;     ///< Whatever the other arms gave.
    std::map<std::size_t, Meeting> meetings;  ///< By the other arm. A reference meets itself.
    bool has_constant_inputs = false;
  };

  using Kept = std::pair<std::size_t, KeptArm>;

  void compare_with_earlier(ArmJudge& judge);
  /// False if `expected` is no partner or reference of `ours`.
  bool meet(ArmJudge& judge, Kept& ours, Kept& expected);
  [[nodiscard]] bool is_vouched_for(std::size_t arm) const;
  void make_room();

  Roster roster_;
  std::map<std::size_t, State> states_;
  std::deque<Kept> kept_;  ///< The latest last.
  std::set<std::size_t> news_;
};

/// Keeps the answer of the arm that the worker holds. Throws RequestFailed.
KeptArm examine_arm(Requests& requests, const protocol::Prepare& request,
                    const CheckOptions& options);
/// Why an arm is unchecked if that failed.
Finding finding_for(const protocol::Failure& failure);
/// Marks a verdict as one that other arms gave.
Verdict with_step(Verdict verdict);

/// Takes the place of the verdict that a record has. False if it says the same.
bool replace_verdict(Record& record, const Verdict& verdict);
/// The one that `replace_verdict` gave it. Empty if it has none from partners.
std::optional<Verdict> verdict_of_partners(const Record& record);

}  // namespace ksweep
