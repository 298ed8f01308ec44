#pragma once

#include <set>
#include <vector>

#include "harness/core/source.h"

namespace ksweep {

/// Whether the file is the system's, an installed package's, or in a compiler's cache. Others tell
/// of those: the machine's facts, the package's version, and what was compiled.
bool is_covered_elsewhere(const std::string& path);

/// The users' shared libraries in a process, as seen from outside.
class Libraries {
 public:
  /// With no pid, there are never any.
  explicit Libraries(std::int64_t pid = 0) : pid_(pid) {}

  /// Those loaded since the last call. An extension that PyTorch compiled stands as its sources.
  std::vector<Source> take_new();

 private:
  std::int64_t pid_;
  std::string mapped_;  ///< The size of all its libraries, when they were last listed.
  std::set<std::string> seen_;
};

}  // namespace ksweep
