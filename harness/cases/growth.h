#pragma once

#include "harness/cases/plan.h"

/// How the plans of several commands make one run. docs/reference/iterating.md has the rules.
namespace ksweep {

/// The value of an axis that one plan has in the cases of a plan that lacks it, if that is known.
std::optional<Value> implied_value(const Plan& lacks, const Plan& has, const std::string& axis);

/// Why results under these two plans cannot share a table; empty if they can.
std::vector<std::string> differences(const Plan& stored, const Plan& wanted);

/// Whether they ask for the same cases in the same way, but for --timeout and --device.
bool is_same_plan(const Plan& one, const Plan& other);

/// The cases of both, which have no differences, under the settings of `wanted`. Throws InputError
/// past the limits of a grid.
Plan grow(const Plan& stored, const Plan& wanted);

/// Finds the cases of a plan in one that grew from it.
class CaseMap {
 public:
  CaseMap(const Plan& part, const Plan& whole);

  /// Empty for a point that is no case of the part.
  [[nodiscard]] std::optional<std::size_t> find(Case point) const;

 private:
  const Grid* part_;
  const Grid* whole_;
  Case implied_;                    ///< The axes that only the whole has.
  std::vector<std::int64_t> rows_;  ///< The whole's number for each draw or listed case.
};

}  // namespace ksweep
