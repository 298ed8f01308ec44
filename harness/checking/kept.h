#pragma once

#include "harness/protocol/messages.h"

namespace ksweep {

/// Values for the inputs, which the worker keeps under a name.
struct ValueSet {
  enum class Kind : std::uint8_t {
    original,
    drawn,    ///< By the scenario's own code, under another seed.
    extreme,  ///< Not the scenario's own, so an answer to them has one scale for each tensor.
    /// Extreme ones at which a function may go flat. Its gradients and its choices of an index are
    /// then mostly rounding, and are not judged.
    saturating,
  };

  std::string name = "original";
  Kind kind = Kind::original;
};

/// An answer that the worker keeps under a name.
struct Kept {
  std::string name;
  ValueSet values;
  protocol::Answer answer;
  bool has_graph = true;  ///< So that a scenario's own check can differentiate it.
};

}  // namespace ksweep
