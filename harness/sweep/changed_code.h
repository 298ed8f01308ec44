#pragma once

#include "harness/journal/results.h"
#include "harness/sweep/pool.h"

namespace ksweep {

/// One way in which a command differs from the run that it would continue.
struct Change {
  std::string text;
  std::string path;  ///< The stored run's file, if the change is in one.

  bool operator==(const Change&) const = default;
};

/// How the code that a stored run loaded differs from what it would load now; empty if not at all.
/// `now` has the sources that the pool's workers loaded as they started. Since files cannot tell
/// all, a few finished cases are prepared and called once.
std::vector<Change> find_changed_code(const Results& stored, const Header& now, Pool& pool);

}  // namespace ksweep
