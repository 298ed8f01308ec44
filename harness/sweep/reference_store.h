#pragma once

#include <string>

#include "harness/core/descriptor.h"

namespace ksweep {

/// The file in which a tuning's workers share their references' answers. It has no name in its
/// folder, so nothing of it is left however ksweep ends.
class ReferenceStore {
 public:
  ReferenceStore();

  /// By which a worker opens it. Empty if it could not be made, and then each case runs its own
  /// reference.
  [[nodiscard]] std::string path() const;

 private:
  Descriptor file_;
};

}  // namespace ksweep
