#pragma once

#include <optional>

#include "harness/checking/parts.h"

namespace ksweep {

/// The parts of two arms' answers that stand for the same thing.
struct ArmPairing {
  Parts parts;                         ///< With only their descriptions.
  std::vector<std::string> unmatched;  ///< The titles of the expected parts that have no match.
  std::vector<std::string> unwritten;  ///< Those of them that are inputs which the arm has too.
  /// By a part's title, its elements that hold earlier values where the expected part's do not.
  std::map<std::string, std::int64_t> stale;
  /// One arm has in bfloat16 what the other has in a wider dtype.
  bool has_rounded_inputs = false;
};

/// On inputs such as all ones, quite different work gives the same answer.
bool has_constant_inputs(const protocol::Examined& arm);

/// Empty unless the two read the same inputs and gave the same shapes. An arm that is to be held
/// against a reference may also have left some of that reference's inputs unread.
std::optional<ArmPairing> pair_arms(const protocol::Examined& ours,
                                    const protocol::Examined& expected, bool is_reference);

}  // namespace ksweep
