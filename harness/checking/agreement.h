#pragma once

#include "harness/checking/tolerance.h"
#include "harness/protocol/messages.h"

namespace ksweep {

/// What one comparison shows, or several: the first that differs, or else the last in doubt.
struct Agreement {
  /// Each outweighs those before it.
  enum class Result : std::uint8_t { nothing, agrees, undecidable, differs };

  Result result = Result::nothing;
  std::string detail;
  double relative_error = 0;  ///< The largest error over the largest expected element.
  bool is_inexact = false;    ///< It is undecidable, and yet `relative_error` is its accuracy.
  bool is_random = false;     ///< It is undecidable, because the reference is random.

  /// `what` is the subject of the other's detail.
  void add(const std::string& what, const Agreement& other);
};

/// `deviation` is what a worker measured under that tolerance.
Agreement judge(const protocol::Description& actual, const protocol::Description& expected,
                const tolerance::Tolerance& tolerance, const protocol::Deviation& deviation);

/// `epsilon` is that of the outputs.
Agreement judge(const protocol::OwnCheck& check, double epsilon);

}  // namespace ksweep
