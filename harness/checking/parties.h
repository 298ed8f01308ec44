#pragma once

#include <list>
#include <memory>
#include <set>

#include "harness/checking/arm_judge.h"

namespace ksweep {

/// Groups candidates that ran the same code by their answers. A *party* is those that agree with
/// its first member, the *founder*. Candidates go by numbers.
class Parties {
 public:
  /// With `only_returned`, the tensors that a call writes count only if it gives nothing else.
  void add(std::size_t candidate, const std::shared_ptr<KeptArm>& answer, ArmJudge& judge,
           bool only_returned);
  void remove(std::size_t candidate);

  [[nodiscard]] std::size_t voters() const;
  [[nodiscard]] std::size_t most_votes() const;
  /// Whether one party is larger than any other.
  [[nodiscard]] bool has_leader() const;
  [[nodiscard]] bool is_leading(std::size_t candidate) const;
  /// How it compares with the largest party that is not its own.
  [[nodiscard]] Agreement against_rival(std::size_t candidate) const;

 private:
  struct Party {
    std::size_t founder = 0;
    std::shared_ptr<KeptArm> answer;  ///< The founder's, while there is room for it.
    std::set<std::size_t> members;
  };

  void put_largest_first();

  std::list<Party> parties_;
  /// Of a candidate with a founder.
  std::map<std::pair<std::size_t, std::size_t>, Agreement> agreements_;
};

}  // namespace ksweep
