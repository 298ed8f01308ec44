#pragma once

#include <string>
#include <string_view>

#include "harness/cases/grid.h"
#include "harness/cases/spec.h"

namespace ksweep {

/// A spec that has been checked against its scenario.
struct Plan {
  std::string scenario;
  Definition definition;
  Grid grid;
  Settings settings;
  /// What the axis `tf32` is where it is not given. Only a stored run can know that, from the
  /// switches that its workers had.
  std::optional<bool> implied_tf32;
  std::string script_arms;  ///< The axis that a stored run of a script has for its arms, if any.

  /// Null unless it tunes the kernels that have `@triton.autotune`.
  [[nodiscard]] const autotune::Autotuning* autotuning() const {
    return settings.tuning && settings.tuning->autotuning ? &*settings.tuning->autotuning : nullptr;
  }
  /// Whether a script gives its cases only as it runs. A tuning has surveyed them beforehand.
  [[nodiscard]] bool has_open_grid() const { return definition.script && !settings.tuning; }
};

/// The given axes come first, in their order, then `draw` or `case`, then `env`, then the defaulted
/// ones. Throws InputError.
/// A fuzzer counts its draws in `drawn`.
Grid make_grid(const Spec& spec, const ScenarioInfo& scenario,
               std::atomic<std::int64_t>* drawn = nullptr);

/// Throws InputError unless `axis` has several values to compare. `what` is the flag that named it.
void require_arms(const Grid& grid, const std::string& what, const std::string& axis);

/// The largest value of the axis `threads`.
std::int64_t most_threads(const Grid& grid);

/// Empty in a run without environments.
std::string environment_of(const Case& point);

/// The case that "b=1,d=4" names. Axes with one value may be left out, and drawn or listed
/// values may stand for the number of their row.
Case select_case(const Grid& grid, std::string_view text);

}  // namespace ksweep
