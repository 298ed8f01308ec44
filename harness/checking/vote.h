#pragma once

#include <list>

#include "harness/checking/partners.h"

namespace ksweep {

/// Checks the candidates of work that has no reference, by the answer that most of them agree on.
/// Candidates go by numbers.
class Vote {
 public:
  /// Keeps the answer of the candidate that the worker holds, and finds those that agree with it.
  void examine(std::size_t candidate, const protocol::Prepare& request, const Exchange& exchange,
               const CheckOptions& options);
  /// For a candidate that failed after it was examined.
  void forget(std::size_t candidate);
  /// It is final only when all have been examined.
  [[nodiscard]] Verdict verdict(std::size_t candidate) const;

 private:
  /// Candidates that agree with the first of them, whose answer is kept.
  struct Party {
    std::size_t founder = 0;
    std::optional<KeptArm> answer;
    std::set<std::size_t> members;
  };

  void join_a_party(std::size_t candidate, KeptArm answer, ArmJudge& judge);

  std::list<Party> parties_;  ///< The largest first.
  std::map<std::size_t, Finding> unexamined_;
  /// Of a candidate with a founder.
  std::map<std::pair<std::size_t, std::size_t>, Agreement> agreements_;
};

}  // namespace ksweep
