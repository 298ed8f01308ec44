#pragma once

#include "harness/checking/parties.h"
#include "harness/checking/partners.h"

namespace ksweep {

/// Checks the candidates of work that has no check of its own, by the answer that most of them
/// agree on. Candidates go by numbers.
class Vote {
 public:
  /// A candidate that has the inputs and the shapes of one of `references` is judged by that.
  explicit Vote(std::list<KeptArm>& references) : references_(&references) {}

  /// Keeps the answer of the candidate that the worker holds, and finds those that agree with it.
  void examine(std::size_t candidate, const protocol::Prepare& request, const Exchange& exchange,
               const CheckOptions& options);
  /// For a candidate that failed after it was examined.
  void forget(std::size_t candidate);
  /// It is final only when all have been examined.
  [[nodiscard]] Verdict verdict(std::size_t candidate) const;

 private:
  std::optional<Agreement> against_references(const KeptArm& answer, ArmJudge& judge);

  std::list<KeptArm>* references_;
  std::map<std::size_t, Verdict> settled_;  ///< Whatever the others gave.
  Parties by_all_;
  Parties by_returned_;
};

}  // namespace ksweep
