#pragma once

#include "harness/compare/comparison.h"

/// `compare --fail-slower`. The gate passes only what it has judged.
namespace ksweep::compare {

struct Ruling {
  /// The numbers are the exit statuses.
  enum class Result : std::uint8_t { passes = 0, cannot_judge = 2, fails = 3 };

  Result result = Result::passes;
  std::string reason;  ///< Where it passes, this is empty or a warning.
};

/// `allowed` is the slowdown from which it fails.
Ruling rule_on(const Pair& pair, double allowed);
Ruling rule_on(const Comparison& comparison, double allowed);

}  // namespace ksweep::compare
