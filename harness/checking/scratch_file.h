#pragma once

#include <cstdint>
#include <string>

#include "harness/core/descriptor.h"

namespace ksweep {

/// A file through which workers pass things to each other, or to the supervisor. It has no name in
/// its folder, so nothing of it is left however ksweep ends.
class ScratchFile {
 public:
  ScratchFile();

  /// By which a worker opens it. Empty if it could not be made.
  [[nodiscard]] std::string path() const;
  [[nodiscard]] std::int64_t bytes() const;

 private:
  Descriptor file_;
};

}  // namespace ksweep
